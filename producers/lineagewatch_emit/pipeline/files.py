"""Reads the files of which a pipeline consists, and names the place of a mistake."""

import json
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from lineagewatch_emit.pipeline.errors import PipelineError

Shape = TypeVar("Shape")


class DescriptorPart(BaseModel):
    """A mapping in one of these files. A misspelt key is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PipelineError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PipelineError(f"{file} is not UTF-8: save it in that encoding") from None


def read_document(file: Path, shape: type[Shape]) -> Shape:
    """Read a JSON or YAML file, and check that it has the shape."""
    text = read_text(file)
    try:
        document = json.loads(text) if file.suffix == ".json" else yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " (the file has no-break spaces: retype them)" if "\xa0" in text else ""
        raise PipelineError(f"{file}{line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise PipelineError(f"{file}: {error}") from None
    return shaped(document, shape, str(file))


def shaped(document: Any, shape: type[Shape], place: str) -> Shape:
    try:
        return TypeAdapter(shape).validate_python(document)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'as a whole'}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise PipelineError(f"{place}: {'; '.join(problems)}") from None
