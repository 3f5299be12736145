"""Reads a posted form, wholly in memory: an export may name data subjects, and so must reach no file."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from lineagewatch.web.forms.base import Typed, Upload

_MOST_BYTES = 16 * 2**20


class _InMemoryParser(MultiPartParser):
    spool_max_size = _MOST_BYTES


@dataclass(frozen=True)
class PostedForm:
    typed: Typed
    upload: Upload | None


async def _bounded(request: Request) -> AsyncGenerator[bytes, None]:
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > _MOST_BYTES:
            raise HTTPException(413, f"a form may hold {_MOST_BYTES // 2**20} MiB: use the command for a larger file")
        yield chunk


async def _read(request: Request) -> PostedForm:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, "a form is sent as multipart/form-data")
    parser = _InMemoryParser(request.headers, _bounded(request), max_files=1, max_fields=30, max_part_size=_MOST_BYTES)
    try:
        form = await parser.parse()
    except (MultiPartException, ClientDisconnect) as error:
        raise HTTPException(400, f"the form did not arrive whole: {error}") from None
    typed, upload = Typed(), None
    for name, value in form.items():
        if not isinstance(value, UploadFile):
            typed[name] = value.replace("\r\n", "\n")
        elif value.filename:
            upload = Upload(value.filename, await value.read())
    await form.close()
    return PostedForm(typed, upload)


Posted = Annotated[PostedForm, Depends(_read)]
