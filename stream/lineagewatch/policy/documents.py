"""Reads the text of a policy, or of a file that it names, as YAML. Every mistake names its line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import yaml
from pydantic_core import ErrorDetails

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable

KeyPath = tuple[int | str, ...]

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_NESTING = 50
_MOST_REPEATED_VALUES = 2_000_000
_EXPECTED = {
    "model_type": "expected `key: value` lines",
    "dict_type": "expected `key: value` lines",
    "tuple_type": "expected a list",
    "list_type": "expected a list",
    "string_type": "expected text",
    "missing": "is required",
}


class PolicyError(UserError):
    """The policy cannot be used. One line of the message for each mistake."""


def read_bytes(path: Path, what: str) -> bytes:
    """Return the file's content. An error calls the file `what`, such as "the policy"."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise PolicyError(f"cannot read {what} {path}: {error.strerror}") from None


def read_text(path: Path, what: str) -> str:
    content = read_bytes(path, what)
    try:
        return content.decode(json.detect_encoding(content))  # YAML tells its encodings apart as JSON does.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PolicyError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def yaml_errors(text: str, origin: str) -> Iterator[None]:
    """Turn what YAML raises about this text into a PolicyError."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        raise PolicyError(syntax_problem(error, text, origin)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise PolicyError(f"{origin}, line {line}: not valid YAML: {error.reason}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise PolicyError(f"{origin}: not valid YAML: {error}") from None


def syntax_problem(error: yaml.MarkedYAMLError, text: str, origin: str) -> str:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    return f"{origin}, line {line}: not valid YAML: {error.problem}{usual_slip(text, line)}"


def usual_slip(text: str, line: int) -> str:
    """Return a hint in brackets, if YAML that fails on this line has one of the usual slips. It quotes nothing."""
    source = [*text.splitlines()[line - 1 :], ""][0]
    if source.lstrip(" -").startswith("*"):
        return " (put a pattern that starts with * in quotes)"
    if source.startswith("```"):
        return " (remove the ``` lines around it)"
    if "\t" in source:
        return " (indent with spaces, not tabs)"
    return " (the file has no-break spaces: retype them)" if "\xa0" in text else ""


def compose(text: str, origin: str) -> list[yaml.Node]:
    """Return the root of each YAML document in the text. It refuses repeated keys, and what is too big to walk."""
    _check_size(text)
    roots = list(yaml.compose_all(text, Loader))
    if repeats := [repeat for root in roots for repeat in _repeated_keys(root, set())]:
        raise PolicyError("\n".join(f"{origin}, line {line}: {problem}" for line, problem in repeats))
    return roots


def _check_size(text: str) -> None:
    """Refuse deep nesting, on which the composer recurses without a limit, and aliases that multiply."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    values = repeated = 0
    for event in yaml.parse(text, Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first = opened.pop()
            sizes[anchor] = values - first
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            repeated += sizes.get(event.anchor, 0)
        if len(opened) > _MAX_NESTING or repeated > _MOST_REPEATED_VALUES:
            problem = "nested too deeply" if len(opened) > _MAX_NESTING else "its aliases repeat too much"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=cast(yaml.Mark, event.start_mark))


def describe(mistake: ErrorDetails, whole: str) -> str:
    """Say what is wrong with a value, and under which keys. `whole` stands for the document itself."""
    problem = _EXPECTED.get(mistake["type"]) or mistake["msg"].removeprefix("Value error, ")
    path = ".".join(str(step) for step in mistake["loc"] if not isinstance(step, int))
    return printable(f"{path or whole}: {problem[0].lower()}{problem[1:]}")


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
