"""Asks a monitor: for what it waits for, and for its reports."""

import json
import os
from datetime import datetime
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec
from msgspec import Struct

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import shown
from lineagewatch_emit.tls import check_url, has_credentials, with_scheme

Answer = TypeVar("Answer")


class Scope(Struct):
    """What every report says of the moment that it shows."""

    as_of: datetime


class _Table(Struct):
    locations: list[str]


class _Waiting(Struct):
    tables: list[_Table]


def ask_monitor(url: str, path: str, model: type[Answer], what: str) -> Answer:
    """Get a path below /api/v1. `what` names the answer in the `TableError` that is raised if it is something else."""
    url = with_scheme(url.strip())
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"a monitor's URL begins with http:// or https://, unlike {shown(url)!r}")
    if has_credentials(url):
        raise ValueError("a monitor's URL takes no user, password or query: put its token into LINEAGEWATCH_TOKEN")
    request = Request(f"{url.rstrip('/')}/api/v1/{path}")
    if token := (os.environ.get("LINEAGEWATCH_TOKEN") or os.environ.get("LINEAGEWATCH_WRITE_TOKEN") or "").strip():
        check_url("the token", url)
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urlopen(request, timeout=60) as response:
            return msgspec.convert(json.load(response), model)
    except HTTPError as error:
        advice = ": set LINEAGEWATCH_TOKEN to its read token" if error.code in (401, 403) else ""
        raise TableError(f"the monitor answered {error.code} {error.reason}{advice}") from None
    except (OSError, HTTPException) as error:
        raise TableError(f"the monitor cannot be reached: {getattr(error, 'reason', type(error).__name__)}") from None
    except ValueError:
        raise TableError(f"its answer is no {what}: is it a Lineagewatch monitor?") from None


def waiting_locations(url: str) -> list[str]:
    """Give the locations of the tables that a monitor waits for."""
    waiting = ask_monitor(url, "tables/waiting", _Waiting, "list of tables")
    return [location for table in waiting.tables for location in table.locations]


def read_report(name: str, model: type[Answer], file: str | None, url: str) -> Answer:
    """Read the JSON of `lineagewatch export NAME` from a file, or else have a monitor make it."""
    if not file:
        return ask_monitor(url, f"exports/{name}", model, "report")
    try:
        with open(file, "rb") as content:
            return msgspec.convert(json.load(content), model)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"{file} is not the JSON that `lineagewatch export {name} --out FILE.json` writes") from None
