"""Connect to the Dask scheduler that --scheduler names."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from ctrl_momentum.checks import InputError, import_extra

_MAX_PORT = 65535
# Long enough for a scheduler that was started together with this command.
_CONNECT_SECONDS = 10.0
_ADVICE = "give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"


@contextlib.contextmanager
def dask_client(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    distributed = import_extra("distributed", "dask")
    try:
        host, port = distributed.comm.get_address_host_port(address)
    except (ValueError, NotImplementedError):
        host, port = "", 0
    if not (host and 0 < port <= _MAX_PORT):
        raise InputError(f"--scheduler is {address!r}; {_ADVICE}")
    # A Client would wait for ever on a port that is open but silent, such as the dashboard's.
    try:
        server = asyncio.run(asyncio.wait_for(_server_type(distributed, address), _CONNECT_SECONDS))
    except Exception as error:
        # What Dask raises depends on the protocol, and on what answers at that port.
        cause = str(error) or f"no reply in {_CONNECT_SECONDS:g} s"
        raise InputError(f"no Dask scheduler answers at {address} ({cause}); {_ADVICE}") from error
    if server != "Scheduler":
        raise InputError(f"{address} is a Dask {server}; {_ADVICE}")
    with _quiet_log(), distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        yield client


async def _server_type(distributed: Any, address: str) -> str:
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=security) as server:
        return (await server.identity())["type"]


@contextlib.contextmanager
def _quiet_log() -> Iterator[None]:
    """Dask logs tracebacks when it loses the scheduler, which the command reports in one line."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
