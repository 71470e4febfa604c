"""Prepares the process for a command that runs a gateway: its settings, its logs and its memory."""

import ctypes
import gc
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvloop
from pydantic import Field, PositiveFloat

from gateway.cli.terminal.progress import printing
from gateway.graph.limits import OperationLimits
from gateway.http.sockets import allow_open_files
from gateway.logs import configure_logs
from gateway.settings import Settings, load_settings
from gateway.startup.planes import Planes, open_planes

_M_ARENA_MAX = -8  # from glibc's malloc.h


class ClientLimits(OperationLimits):
    """Gives a command more time than a server. It ends with its reply, so a fetch that it gives up on is lost."""

    max_operation_seconds: PositiveFloat = Field(default=120, description="Time for the query or one event.")


def read_settings(config: Path | None, flags: dict[str, Any], *, quiet: str | None = None) -> Settings:
    """Merge the flags that were given with the environment and the file, and set up logging."""
    settings = load_settings({name: value for name, value in flags.items() if value not in (None, ())}, config)
    configure_logs(settings.log_level, settings.log_format, quiet=quiet, around=printing)
    return settings


def with_client_limits(settings: Settings) -> Settings:
    if "max_operation_seconds" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"max_operation_seconds": ClientLimits().max_operation_seconds})


def _share_one_heap() -> None:
    """Stop glibc from giving each thread a heap, where what it has freed is of no use to the others."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # macOS and musl have none
        mallopt(_M_ARENA_MAX, 1)


def tune_process(settings: Settings) -> None:
    """Set the open-file limit, the allocator and the garbage collector for serving, once start-up is over."""
    _share_one_heap()
    allow_open_files(settings.max_connections + 2_000)  # Idle git processes take up to 960 of the rest.
    # Validating a query leaves reference cycles, so collect young objects often. Make the long full collections rare.
    gc.freeze()
    gc.set_threshold(10_000, 5, 20)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Turn the garbage collector off for start-up, which makes millions of objects and almost no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def run_on_planes(settings: Settings, command: Callable[[Planes], Awaitable[bool]]) -> None:
    """Open the planes and run a command on them. Exit with 1 if it says that it failed."""

    async def run() -> bool:
        async with open_planes(settings) as planes:
            tune_process(settings)
            gc.enable()
            return await command(planes)

    sys.exit(0 if uvloop.run(run()) else 1)
