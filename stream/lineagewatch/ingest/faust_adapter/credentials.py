"""Gives Faust the connection's TLS and SASL settings."""

import asyncio
from typing import Any

import faust
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from faust.auth import OAuthCredentials

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.kafka.connection import Connection, revealed
from lineagewatch.kafka.protocol.oauth import TokenSource


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka asks it for each new connection. It never logs in again on an old one, which the broker then closes."""

    def __init__(self, connection: Connection) -> None:
        self._source = TokenSource(connection)
        self._extensions = connection.oauth_extensions

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._source.token)
        except (Unavailable, UserError) as error:
            # aiokafka tries again after this error only. The service's own clients meet the cause too, and report it.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


def credentials(connection: Connection) -> Any:
    context = connection.ssl_context()
    if connection.uses_oauth:
        return OAuthCredentials(oauth_cb=_Tokens(connection), ssl_context=context)
    if connection.sasl_mechanism:
        return faust.SASLCredentials(
            username=connection.sasl_username,
            password=revealed(connection.sasl_password),
            mechanism=connection.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
