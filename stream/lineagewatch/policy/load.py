"""Reads a policy file, and the files that it imports. Every mistake names its line."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from lineagewatch.policy.documents import KeyPath as KeyPath
from lineagewatch.policy.documents import Loader, compose, describe, line_of, read_text, yaml_errors
from lineagewatch.policy.documents import PolicyError as PolicyError
from lineagewatch.policy.imports.vocabulary import refused_in_policy
from lineagewatch.policy.model import LetterTemplate, Policy, placeholders_in


def load_policy(path: Path | None) -> Policy:
    return Policy() if path is None else parse_policy(read_policy_text(path), str(path))


def read_policy_text(path: Path) -> str:
    return read_text(path, "the policy")


def parse_policy(text: str, origin: str = "policy") -> Policy:
    """Return the policy with all that it imports. `origin` is its path, from whose folder the imports are found."""
    policy = parse_own_lines(text, origin)
    if policy.letters:
        letters = {key: read_template(Path(origin).parent, one.path) for key, one in policy.letters.items()}
        policy = policy.model_copy(update={"letters": letters})
    if not policy.imports and not policy.mapping:
        return policy  # A qedro.yaml has neither, and loads whatever its `vocabulary` names.
    from lineagewatch.policy.imports.gather import read_imports  # Only now, since it loads a reader for each format.

    declared = read_imports(policy, Path(origin).parent)
    if refused := list(refused_in_policy(policy, declared.vocabulary)):
        lines = lines_of(text, [place for place, _ in refused])
        problems = (f"{origin}, line {line}: {problem}" for line, (_, problem) in zip(lines, refused, strict=True))
        raise PolicyError("\n".join(problems))
    return policy.model_copy(update={"declared": declared})


def read_template(folder: Path, path: str) -> LetterTemplate:
    """Return a team's template of the letters, once it is checked."""
    from lineagewatch.policy.letters import Template  # Only now, since it loads Jinja.

    text = read_text(folder / path, "the template")
    Template.of_team(text, str(folder / path))
    return LetterTemplate(path=path, text=text)


def parse_own_lines(text: str, origin: str) -> Policy:
    """Return the policy without reading any other file."""
    with yaml_errors(text, origin):
        root = next(iter(compose(text, origin)), None)
        document = yaml.load(text, Loader)
    if isinstance(document, dict) and "declared" in document:
        raise PolicyError(f"{origin}, line {line_of(root, ('declared',))}: unknown key 'declared'; use `imports`")
    try:
        return Policy.model_validate(document)
    except ValidationError as error:
        mistakes = sorted((line_of(root, mistake["loc"]), _describe(mistake)) for mistake in error.errors())
        raise PolicyError("\n".join(f"{origin}, line {line}: {problem}" for line, problem in mistakes)) from None


def lines_of(text: str, places: list[KeyPath]) -> list[int]:
    """Return the line of each of these keys, in a policy that has loaded."""
    root = yaml.compose(text, Loader)
    return [line_of(root, place) for place in places]


def placeholders_of(text: str) -> list[tuple[KeyPath, str]]:
    """Return the place of each placeholder in a policy that has loaded, which loading drops, and the placeholder."""
    return list(placeholders_in(yaml.load(text, Loader)))


def _describe(mistake: ErrorDetails) -> str:
    place = mistake["loc"]
    if mistake["type"] != "extra_forbidden":
        return describe(mistake, "the policy")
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
            annotation = section.model_fields[step].annotation
            section = _section_in(annotation) or section
            if get_origin(annotation) is dict:
                next(steps, None)  # the entry's name
    return [key for key in section.model_fields if key != "declared"]


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
