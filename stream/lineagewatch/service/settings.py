"""The settings of `lineagewatch run`, and where settings come from: flags, then the environment, then a file."""

import json
import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, Field, SecretStr, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import read_secret
from lineagewatch.delivery.settings import DeliverySettings
from lineagewatch.kafka.connection import Connection
from lineagewatch.policy.documents import read_text, usual_slip
from lineagewatch.service.archiver import ArchiveSettings
from lineagewatch.web.settings import WebSettings
from lineagewatch_emit import check_link, check_url

_PREFIX = "LINEAGEWATCH_"

Model = TypeVar("Model", bound=BaseModel)


class Settings(Connection, WebSettings, DeliverySettings, ArchiveSettings):
    #: What this process does: turn events into facts, judge the facts, or both.
    role: Literal["all", "ingest", "monitor"] = "all"
    #: This replica's store, which the facts can rebuild. Every role but `ingest` needs it.
    data_dir: Path | None = None
    #: The policy file. It is read again when it changes.
    policy: Path | None = None
    #: Of the log on standard error. `text` is logfmt.
    log_format: Literal["text", "json"] = "text"
    #: `debug` adds the Kafka libraries' warnings.
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    #: Seconds without progress, while the brokers answer, after which the process gives up.
    stuck_after: float = Field(120, ge=5)

    @model_validator(mode="after")
    def _sends_secrets_safely(self) -> Self:
        if self.external_url and (self.token or self.write_token or self.knows_people):
            check_link("the login of whoever follows a link to external_url", self.external_url, self.allow_plaintext)
        for secret, url in self.secret_urls():
            check_url(secret, url, self.allow_plaintext)
        return self


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)


class _EnvironmentSource(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """Read a list or a mapping as JSON, or as plain values or `name=value` pairs with commas between them."""
        if get_origin(field.annotation) in (list, tuple) and not value.lstrip().startswith("["):
            return [part.strip() for part in value.split(",") if part.strip()]
        if field.annotation == dict[str, str] and not value.lstrip().startswith("{"):
            pairs = (part.partition("=") for part in value.split(",") if part.strip())
            return {name.strip(): text.strip() for name, _, text in pairs}
        return json.loads(value)


def load_settings(model: type[Model], file: Path | None, **flags: object) -> Model:
    """Load the settings that the model has. Flags that are None were not given. No error repeats a value."""
    environment = _from_environment()
    in_file = _from_file(file) if file else {}
    given = {name: value for name, value in flags.items() if value is not None}
    values: dict[str, Any] = {}
    for layer in (in_file, environment, given):
        values.update(_with_secret_files(layer, model))
    try:
        return model.model_validate({name: value for name, value in values.items() if name in model.model_fields})
    except ValidationError as error:

        def describe(mistake: ErrorDetails) -> str:
            problem = mistake["msg"].removeprefix("Value error, ")
            if not mistake["loc"]:
                return problem
            name, path = str(mistake["loc"][0]), ".".join(map(str, mistake["loc"]))
            flag, variable = "--" + name.replace("_", "-"), _PREFIX + name.upper()
            if name not in values:
                return f"give {flag}, or set {variable}"
            place = flag if name in given else variable if name in environment else f"{file}: {path}"
            return f"{place}: {problem}"

        raise UserError("\n".join(map(describe, error.errors()))) from None


def _secrets(model: type[BaseModel]) -> list[str]:
    def is_secret(kind: object) -> bool:
        return kind is SecretStr or any(map(is_secret, get_args(kind)))

    return [name for name, field in model.model_fields.items() if is_secret(field.annotation)]


def _from_environment() -> dict[str, Any]:
    try:
        values = _EnvironmentSource(_Environment)()
    except SettingsError as error:
        raise UserError(f"a {_PREFIX} variable is not valid JSON: {error}") from None
    for name in _secrets(Settings):
        if path := os.environ.get(f"{_PREFIX}{name.upper()}_FILE"):
            values[f"{name}_file"] = path
    return values


def _from_file(file: Path) -> dict[str, Any]:
    text = read_text(file, "the settings")
    try:
        values = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)  # YAML's own message may quote the line, secret or not.
        place, hint = (f", line {mark.line + 1}", usual_slip(text, mark.line + 1)) if mark else ("", "")
        raise UserError(f"{file}{place}: not valid YAML{hint}") from None
    if not isinstance(values, dict):
        raise UserError(f"{file}: expected `key: value` lines")
    known = [*Settings.model_fields, *(f"{name}_file" for name in _secrets(Settings))]
    for key in values:
        if key not in known:
            near = get_close_matches(str(key).lower(), known, n=1)
            raise UserError(f"{file}: unknown setting {key!r}" + (f"; did you mean {near[0]!r}?" if near else ""))
    if isinstance(values.get("brokers"), list):
        values["brokers"] = ",".join(map(str, values["brokers"]))
    return values


def _with_secret_files(layer: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    values = dict(layer)
    for name in _secrets(model):
        if (path := values.pop(f"{name}_file", None)) is None:
            continue
        if name in values:
            raise UserError(f"both {name} and {name}_file are set: keep one")
        try:
            values[name] = read_secret(Path(str(path)))
        except ValueError as error:
            raise UserError(f"{name}_file: {error}") from None
    return values
