"""The manual's pages on commands, settings and policy keys. `python -m ops.reference` writes them.

A command or an option is described by its help. A setting or a key is described by the `#:` comment above its field.
"""

import argparse
import inspect
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel, IPvAnyNetwork, SecretStr
from pydantic.fields import FieldInfo

from lineagewatch.cli.main import app
from lineagewatch.common.times import format_duration
from lineagewatch.policy.laws import Law
from lineagewatch.policy.model import Duration, LetterTemplate, Policy
from lineagewatch.service.settings import Settings
from lineagewatch_emit.cli import VARIABLES, _parser

FOLDER = Path(__file__).parents[1] / "docs/reference"

_COMMANDS = """# Commands

`--help` after a command prints the same. A shared option is described once, above its commands, and each of them adds
only what differs. `lineagewatch` exits with 2 on an error."""

_SETTINGS = """# Settings

`lineagewatch run`, and each command that talks to Kafka, takes a setting from the first of these that has it:

1. a flag, where one is listed: `--data-dir data`
2. a variable, which is the key in capitals: `LINEAGEWATCH_DATA_DIR=data`
3. the YAML file that `--config` or `LINEAGEWATCH_CONFIG` names: `data_dir: data`

A secret can also come from a file: `token_file`, or `LINEAGEWATCH_TOKEN_FILE`. A variable gives a list as `a,b`, a
mapping of texts as `name=value,name=value`, and anything nested as JSON. A boolean is off by default.
Commands send `LINEAGEWATCH_TOKEN` or `LINEAGEWATCH_WRITE_TOKEN` to the monitor."""

#: The heading over the keys that each of these classes defines.
_GROUPS = {
    "Settings": "The process",
    "Connection": "Kafka",
    "RedactionKeys": "Redaction",
    "WebSettings": "HTTP and people",
    "SigningSettings": "Signing",
    "DeliverySettings": "Notifications",
    "ArchiveSettings": "The archive",
    "Policy": "At the top",
}

_EMITTER = """## The emitter

`lineagewatch-emit` and its library read these variables. [Stores](stores.md) has those for databases and buckets."""

_POLICY = """# Policy keys

A key is optional unless it says otherwise. A duration is written `30s`, `15m`, `24h`, `7d` or `1h30m`. Where a
list is expected, a single value will do. A boolean is off by default. [Write a policy](../tasks/write-a-policy.md) has
an example."""

# No user writes these.
_INTERNAL = {(Policy, "declared"), (LetterTemplate, "text"), (Settings, "embedded_broker")}
_TYPES = {
    str: "text",
    bool: "boolean",
    int: "number",
    float: "number",
    date: "day",
    Path: "path",
    SecretStr: "secret",
    IPvAnyNetwork: "network",
}


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    about: str
    #: The entries of its arguments, in their order.
    arguments: list[str]
    #: The entry of each flag.
    options: dict[str, str]
    below: list["Command"]

    def uses(self) -> list[tuple[str, str]]:
        return [*self.options.items(), *(one for command in self.below for one in command.uses())]


def _prose(help: str | None, place: str) -> str:
    """Turn a help text into a sentence of Markdown."""
    if not help:
        raise ValueError(f"{place} has no description")
    literal = r"`.*?`|(?<![\w/])(--[a-z-]+|\w+://[^\s,;]+|~/[\w./-]*\w|[A-Z]+_[A-Z_]*[A-Z*])"
    text = re.sub(literal, lambda found: f"`{found[1]}`" if found[1] else found[0], " ".join(help.split()))
    return re.sub(r"^[a-z](?![\w-]*[,/])", lambda first: first[0].upper(), text).removesuffix(".") + "."


def _entry(words: tuple[str, ...], usage: str, help: str | None, **notes: object) -> str:
    noted = ", ".join(note if given is True else f"{note} `{given}`" for note, given in notes.items() if given)
    return f"- `{usage.strip()}`{f' ({noted})' if noted else ''}: {_prose(help, ' '.join([*words, usage]))}"


def _from_typer(command: Any, *words: str) -> Command:
    arguments, options = [], {}
    for one in command.params:
        if one.param_type_name == "argument":
            name = one.metavar or one.name.upper()
            name += "..." if one.nargs < 0 and "..." not in name and " " not in name else ""
            arguments.append(_entry(words, name if one.required or name[0] == "[" else f"[{name}]", one.help))
        else:
            choices = re.search(r"[\w-]+(\|[\w-]+)+", one.get_help_record(typer.Context(command))[0])
            value = "" if one.is_flag else one.metavar or (choices[0] if choices else one.name.upper())
            default = one.show_default if isinstance(one.show_default, str) else one.default
            notes = {"required": one.required, "also": " ".join(one.opts[1:]), "variable": one.envvar}
            options[one.opts[0]] = _entry(words, f"{one.opts[0]} {value}", one.help, **notes, default=default)
    names = command.list_commands(None) if hasattr(command, "list_commands") else ()
    below = [_from_typer(command.get_command(None, name), *words, name) for name in names]
    return Command(words, _prose(command.help, " ".join(words)), arguments, options, below)


def _from_argparse(parser: argparse.ArgumentParser, *words: str) -> Command:
    arguments, options, below = [], {}, []
    for one in parser._actions:
        value = " ".join(one.metavar) if isinstance(one.metavar, tuple) else one.metavar or one.dest.upper()
        value += "..." if one.nargs in ("+", "*") else ""
        help = one.help and one.help % vars(one)
        if isinstance(one, argparse._SubParsersAction):
            below = [_from_argparse(own, *words, name) for name, own in one.choices.items()]
        elif not one.option_strings:
            arguments.append(_entry(words, f"[{value}]" if one.nargs in ("?", "*") else value, help))
        elif one.dest != "help":
            flag, value = one.option_strings[0], "" if one.nargs == 0 else "|".join(one.choices or [value])
            default = one.choices and one.default  # The others' help says it.
            options[flag] = _entry(words, f"{flag} {value}", help, required=one.required, default=default)
    about = _prose(parser.description, " ".join(words))
    if parser.usage:  # It says what argparse does not know, such as a command after `--`.
        about += f" `{parser.usage % {'prog': words[-1]}}`"
    return Command(words, about, arguments, options, below)


def _difference(entry: str, above: str) -> str:
    """Drop the last sentences of an option's entry, as far as the entry above ends with them too."""
    own, others = entry.split(". "), above.split(". ")
    while own[1:] and others and own[-1] == others.pop():
        own.pop()
    return ". ".join(own).removesuffix(".") + "."


def _command(command: Command, above: dict[str, str]) -> Iterator[str]:
    """Yield the blocks of a command and those below it. `above` has the nearest entry of each flag."""
    words = command.words
    yield f"### {' '.join(words[1:])}" if words[2:] else f"## {' '.join(words)}"
    own = {flag: entry for flag, entry in command.options.items() if entry != above.get(flag)}
    others = ", ".join(f"`{flag}`" for flag in command.options if flag not in own)
    lines = [*command.arguments, *(_difference(entry, above.get(flag, "")) for flag, entry in own.items())]
    yield command.about + (f" Takes {others}." if others else "")
    if lines:
        yield "\n".join(lines)

    shared: dict[str, str] = {}
    takers = Counter(use for below in command.below for use in dict.fromkeys(below.uses()))
    for (flag, entry), count in takers.most_common():
        # A program's own list is far from most of its commands, so it has only the options that many take.
        if count > (1 if words[1:] else 2):
            shared.setdefault(flag, entry)
    if entries := [entry for flag, entry in sorted(shared.items()) if entry != above.get(flag)]:
        yield "Shared options:\n\n" + "\n".join(entries)
    for below in command.below:
        yield from _command(below, above | shared)


def _type(kind: Any) -> str:
    origin, inner = get_origin(kind), [one for one in get_args(kind) if one not in (NoneType, ...)]
    if origin is Annotated:
        return "duration" if get_args(Duration)[1] in inner else _type(inner[0])
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin in (Union, UnionType):
        return _type(inner[0])
    if origin in (list, tuple):
        return f"list of {_type(inner[0])}" if get_origin(inner[0]) is Literal else "list"
    return "mapping" if origin is dict or issubclass(kind, BaseModel) else _TYPES[kind]


def _section_in(kind: Any) -> type[BaseModel] | None:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind
    return next(filter(None, map(_section_in, get_args(kind))), None)


def _key(owner: type[BaseModel], name: str, field: FieldInfo, flags: dict[str, str]) -> str:
    notes = [kind := _type(field.rebuild_annotation())]
    if field.is_required():
        notes += ["required"] * (owner is not Law)  # Loading completes a law.
    elif field.default and kind != "mapping":
        default = format_duration(field.default) if kind == "duration" else json.dumps(field.default).replace('"', "")
        notes.append(f"default `{default}`")
    if name in flags:
        notes.append(f"`{flags[name]}`")
    comment = re.search(rf"((?:^    #: .*\n)*)^    {name}: ", inspect.getsource(owner), re.MULTILINE)
    about = _prose(comment and comment[1].replace("#: ", ""), f"{owner.__name__}.{name}")
    return f"- `{name}` ({'; '.join(notes)}): {about}"


def _keys(model: type[BaseModel], flags: dict[str, str], seen: set[object]) -> Iterator[str]:
    """Yield the list of a model's keys, and then those of its sections. What models inherit is described once."""
    lines, repeated, sections = [], [], {}
    for owner in (base for base in model.__mro__ if issubclass(base, BaseModel) and base is not BaseModel):
        if group := _GROUPS.get(owner.__name__):
            lines.append(f"\n## {group}\n")
        for name in inspect.get_annotations(owner):
            if not (field := model.model_fields.get(name)) or (model, name) in _INTERNAL:
                continue
            if (owner, name) in seen:
                repeated.append(f"`{name}`")
                continue
            seen.add((owner, name))
            lines.append(_key(owner, name, field, flags))
            if section := _section_in(field.annotation):
                sections[f"{'Under' if section is field.annotation else 'Each of'} `{name}`"] = section
    if repeated:
        lines.append(f"- {', '.join(repeated)}: As at the top, in place of those.")
    yield "\n".join(lines).lstrip()
    for title, section in sections.items():
        yield f"## {title}"
        yield from _keys(section, {}, seen)


def pages() -> dict[str, str]:
    """Return the text of each page, by file name."""
    service: Any = typer.main.get_command(app)
    programs = _from_typer(service, "lineagewatch"), _from_argparse(_parser(), "lineagewatch-emit")
    flags = {one.name: one.opts[0] for one in service.get_command(None, "run").params}
    variables = "\n".join(f"- `{name}`: {_prose(meaning, name)}" for name, meaning in VARIABLES.items())
    blocks = {
        "commands.md": [_COMMANDS, *(block for program in programs for block in _command(program, {}))],
        "settings.md": [_SETTINGS, *_keys(Settings, flags, set()), _EMITTER, variables],
        "policy.md": [_POLICY, *_keys(Policy, {}, set())],
    }
    note = "<!-- Written by `python -m ops.reference`. -->"
    return {file: "\n\n".join([*own, note]) + "\n" for file, own in blocks.items()}


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text)
