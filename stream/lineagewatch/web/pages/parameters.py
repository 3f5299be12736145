"""Turns a page's address into a question."""

from typing import Any, TypeVar, get_origin

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

Asked = TypeVar("Asked", bound=BaseModel)


def question_of(request: Request, kind: type[Asked], **defaults: Any) -> Asked:
    """Return the question that the parameters ask.

    Unlike the API, a page ignores those that it does not know, since mail and chat programs add their own.
    And for a person, a part of an owner's name will do.
    """
    given, values = request.query_params, dict(defaults)
    for name, field in kind.model_fields.items():
        if name in given:
            values[name] = given.getlist(name) if get_origin(field.annotation) is list else given[name]
    if "owner" in values:
        values["owner_like"] = values.pop("owner")
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
