"""Keeps an export that was collected with no reader, so that `Export(name).publish(x)` arrives."""

import _thread
import contextlib
import time

from . import _native
from ._errors import Error

PATIENCE_SECONDS = 30.0
POLL_SECONDS = 0.01

Place = tuple[str, bool]

_exports: dict[Place, _native.Export] = {}


def keep(place: Place, export: _native.Export) -> None:
    """Closes it once a reader has come, which delivers its frames, or after the patience."""
    # It is closed already, the process is a forked child, or the interpreter is ending.
    with contextlib.suppress(Error, RuntimeError):
        if export.readers() == 0:
            _exports[place] = export
            # The collector can interrupt code that holds the locks of `threading`.
            _thread.start_new_thread(_close_when_read, (place, export))


def end(place: Place) -> None:
    """Frees the name for a new export."""
    if export := _exports.pop(place, None):
        with contextlib.suppress(Error):
            export.close()


def _close_when_read(place: Place, export: _native.Export) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with contextlib.suppress(Error):  # A new export has taken the name.
        while export.readers() == 0 and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        export.close()
    if _exports.get(place) is export:
        _exports.pop(place, None)
