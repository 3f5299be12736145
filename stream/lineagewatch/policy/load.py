"""Reads a policy file. Every mistake names its line."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.policy.model import Policy
from lineagewatch.policy.placeholders import placeholders_in

KeyPath = tuple[int | str, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_NESTING = 50
_EXPECTED = {
    "model_type": "expected `key: value` lines",
    "dict_type": "expected `key: value` lines",
    "tuple_type": "expected a list",
    "string_type": "expected text",
    "missing": "is required",
}


class PolicyError(UserError):
    """The policy cannot be used. One line of the message for each mistake."""


def load_policy(path: Path | None) -> Policy:
    return Policy() if path is None else parse_policy(read_policy_text(path), str(path))


def read_policy_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise PolicyError(f"cannot read the policy {path}: {error.strerror}") from None
    try:
        return content.decode(json.detect_encoding(content))  # YAML tells its encodings apart as JSON does.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PolicyError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def parse_policy(text: str, origin: str = "policy") -> Policy:
    try:
        root = _compose(text)
        if repeats := list(_repeated_keys(root, set())):
            raise PolicyError("\n".join(f"{origin}, line {line}: {problem}" for line, problem in repeats))
        return Policy.model_validate(yaml.load(text, _Loader))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        source = [*text.splitlines()[line - 1 :], ""][0]
        hint = " (put a pattern that starts with * in quotes)" if source.lstrip(" -").startswith("*") else ""
        hint = hint or (" (indent with spaces, not tabs)" if "\t" in source else "")
        hint = hint or (" (the file has no-break spaces: retype them)" if "\xa0" in text else "")
        raise PolicyError(f"{origin}, line {line}: not valid YAML: {error.problem}{hint}") from None
    except ValidationError as error:
        mistakes = sorted((line_of(root, mistake["loc"]), _describe(mistake)) for mistake in error.errors())
        raise PolicyError("\n".join(f"{origin}, line {line}: {problem}" for line, problem in mistakes)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise PolicyError(f"{origin}, line {line}: not valid YAML: {error.reason}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise PolicyError(f"{origin}: not valid YAML: {error}") from None


def _compose(text: str) -> yaml.Node | None:
    depth = 0
    for event in yaml.parse(text, _Loader):  # The composer recurses without a limit of its own.
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_NESTING:
            raise yaml.MarkedYAMLError(problem="nested too deeply", problem_mark=cast(yaml.Mark, event.start_mark))
    root: yaml.Node | None = yaml.compose(text, _Loader)
    return root


def lines_of(text: str, places: list[KeyPath]) -> list[int]:
    """Return the line of each of these keys, in a policy that has loaded."""
    root = _compose(text)
    return [line_of(root, place) for place in places]


def placeholders_of(text: str) -> list[tuple[KeyPath, str]]:
    """Return the place of each placeholder in a policy that has loaded, which loading drops, and the placeholder."""
    return list(placeholders_in(yaml.load(text, _Loader)))


def line_of(node: yaml.Node | None, place: KeyPath) -> int:
    line = node.start_mark.line if node else 0
    for step in place:
        if isinstance(node, yaml.MappingNode):
            key, node = next((pair for pair in node.value if pair[0].value == str(step)), (None, None))
            line = key.start_mark.line if key else line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line if node else line
    return line + 1


def _repeated_keys(node: yaml.Node | None, seen: set[int]) -> Iterator[tuple[int, str]]:
    """Yield a line and a complaint for each repeated key, of which YAML would silently keep only the last."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
        return
    seen.add(id(node))
    lines: dict[str, int] = {}
    for child in node.value:
        if isinstance(node, yaml.MappingNode):
            key, child = child
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines and name != "<<":
                yield line, f"{name!r} is already given on line {lines[name]}; join the two"
            lines.setdefault(name, line)
        yield from _repeated_keys(child, seen)


def _describe(mistake: ErrorDetails) -> str:
    place = mistake["loc"]
    if mistake["type"] != "extra_forbidden":
        problem = _EXPECTED.get(mistake["type"]) or mistake["msg"].removeprefix("Value error, ")
        path = ".".join(str(step) for step in place if not isinstance(step, int))
        return printable(f"{path or 'the policy'}: {problem[0].lower()}{problem[1:]}")
    known = _keys_at(place[:-1])
    near = get_close_matches(str(place[-1]).lower(), known, n=1, cutoff=0.55)
    return f"unknown key {place[-1]!r}; " + (
        f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(sorted(known))}"
    )


def _keys_at(place: KeyPath) -> list[str]:
    section: type[BaseModel] = Policy
    steps = iter(place)
    for step in steps:
        if isinstance(step, str):
            section = _section_in(section.model_fields[step].annotation) or section
            if step in ("datasets", "jobs"):
                next(steps, None)  # the pattern
    return list(section.model_fields)


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
