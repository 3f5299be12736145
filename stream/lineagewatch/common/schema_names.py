"""Keeps a model's name in published JSON Schemas apart from its name in the code."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)


def published_as(name: str) -> Callable[[type[Model]], type[Model]]:
    """Give a model this title and key in JSON Schemas, from which users generate their clients."""

    def rename(model: type[Model]) -> type[Model]:
        model.__name__ = model.__qualname__ = name
        model.model_rebuild(force=True)
        return model

    return rename
