"""Prints what the installed release offers, one promise a line. It runs in the virtualenv of any release."""

import argparse
import inspect
import json
from enum import Enum
from importlib import import_module
from importlib.util import find_spec

import typer

import lineagewatch_emit
from lineagewatch.cli.main import app
from lineagewatch_emit.cli import _parser

MOST_ARGUMENTS = 4  # An argument that repeats stands for every place up to here.


def moved(*places):
    """Import a module from whichever place this release has it in."""
    return import_module(next(place for place in places if find_spec(".".join(place.split(".")[:2]))))


def command_lines(command, path):
    yield path
    arguments = 0
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        places = range(arguments, MOST_ARGUMENTS if parameter.nargs < 0 else arguments + 1)
        for name in (*parameter.opts, *parameter.secondary_opts) if is_option else (f"argument {n}" for n in places):
            yield f"{path} {name}"
            if not parameter.required:
                yield f"{path} {name} is optional"
            elif is_option or name == f"argument {arguments}":  # The repeats of an argument are not required.
                yield f"required: {path} {name}"
            if isinstance(parameter.default, Enum):
                yield f"{path} {name} is by default {parameter.default.value}"
                yield from (f"{path} {name} {choice.value}" for choice in type(parameter.default))
            if parameter.envvar:
                yield f"{path} {name} from {parameter.envvar}"
        arguments += not is_option
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from command_lines(command.get_command(None, name), f"{path} {name}")


def parser_lines(parser, path):
    yield path
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from parser_lines(child, f"{path} {name}")
        for name in action.option_strings:
            yield f"{path} {name}"
            yield f"required: {path} {name}" if action.required else f"{path} {name} is optional"
            yield from (f"{path} {name} {choice}" for choice in action.choices or ())


def schema_lines(schema, root, path, seen=()):
    """Yield each key of a JSON Schema by its path, with its types and its fixed values."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            target = root
            for step in reference.split("/")[1:]:
                target = target[step]
            yield from schema_lines(target, root, path, (*seen, reference))
        return
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from schema_lines(choice, root, path, seen)
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from schema_lines(inner, root, f"{path}.{name}", seen)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from schema_lines(schema[key], root, f"{path}.*", seen)


def model_lines(model, path):
    schema = model.model_json_schema()
    return schema_lines(schema, schema, path)


def signature_lines(function, path):
    yield path
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{path} takes argument {place}"
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{path} takes {parameter.name}"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{path} takes {parameter.name} as argument {place}"
        if parameter.default is not parameter.empty:
            yield f"{path} has {parameter.name}={parameter.default!r}"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"required: {path} {parameter.name}"


def emitter_lines():
    for name in lineagewatch_emit.__all__:
        offered = getattr(lineagewatch_emit, name)
        if callable(offered) and not inspect.isclass(offered):
            yield from signature_lines(offered, f"lineagewatch_emit.{name}")
            continue
        yield f"lineagewatch_emit.{name}"
        for member, value in inspect.getmembers(offered) if callable(offered) else ():
            if not member.startswith("_"):
                path = f"lineagewatch_emit.{name}.{member}"
                yield from signature_lines(value, path) if inspect.isfunction(value) else [path]


def lines():
    yield from command_lines(typer.main.get_command(app), "lineagewatch")
    yield from parser_lines(_parser(), "lineagewatch-emit")
    yield from model_lines(moved("lineagewatch.policy.model", "lineagewatch.rules.policy.model").Policy, "policy")
    settings = moved("lineagewatch.service.settings", "lineagewatch.runtime.settings").Settings
    yield from (f"setting {name}" for name in settings.model_fields)
    yield from emitter_lines()


if __name__ == "__main__":
    print(json.dumps(sorted(set(lines()))))
