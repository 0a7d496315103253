"""One name's picture: its export, and its window if it has one."""

from __future__ import annotations

import numbers
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._closing import Closing
from ._errors import NameInUse, UsageError
from ._frames import UNNAMED, named
from ._ipc import Export, Name
from ._libraries import device_of
from ._sources import Sources
from ._window import Window

# What one frame can carry.
MOST_PLANES = 16
LONGEST_PLANE_NAME = 64
MOST_NOTES = 16
LONGEST_NOTE = 60
# Messages can differ at each step, by a size in them for instance.
MOST_MESSAGES = 20

_said: set[str] = set()
_saying = threading.Lock()


def say(problem: str, advice: str = "") -> None:
    """Tells of each problem once. A warning would not do: scripts hide those, or raise them."""
    with _saying:
        if problem in _said or len(_said) >= MOST_MESSAGES:
            return
        _said.add(problem)
    try:
        print(f"cgl.show: {problem.rstrip('.')}. {advice}".rstrip(), file=sys.stderr, flush=True)
    except (OSError, ValueError):
        pass  # The terminal is gone, as when an SSH session has ended.


def _plane_name(key: object, position: int) -> str:
    name = str(key).encode(errors="replace")
    if not 0 < len(name) <= LONGEST_PLANE_NAME:
        # The end of a long name, such as a layer's, tells the most.
        name = b"%d: %s" % (position, name[8 - LONGEST_PLANE_NAME :])
    return name.decode(errors="ignore")


def _note(key: object, value: object) -> str:
    is_float = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    text = f"{key} {value:.5g}" if is_float else f"{key} {value}"
    return " ".join(text.split())[:LONGEST_NOTE]


def _planes_and_notes(tensors: Any) -> tuple[dict[str, Any], dict[object, str], list[str]]:
    """The tensors by their planes' names, the name for each key, and the notes."""
    if hasattr(tensors, "__dlpack__") and 0 not in getattr(tensors, "shape", ()):
        return {UNNAMED: tensors}, {UNNAMED: UNNAMED}, []
    planes: dict[str, Any] = {}
    names: dict[object, str] = {}
    notes = []
    for position, (key, value) in enumerate(named(tensors).items()):
        if isinstance(value, numbers.Number | str):
            notes.append(_note(key, value))
        elif 0 in getattr(value, "shape", ()):
            say(f"{key!r} is left out while it is empty")
        elif len(planes) == MOST_PLANES:
            say(f"only the first {MOST_PLANES} tensors of a dict are shown")
        else:
            names[key] = _plane_name(key, position)
            planes[names[key]] = value
    # A window opens on the first plane, which should not be a lone number such as a loss.
    for name in [name for name, it in planes.items() if getattr(it, "shape", None) == ()]:
        planes[name] = planes.pop(name)
    return planes, names, notes[:MOST_NOTES]


class Shown(Closing):
    """What `show` gives: the newest picture of one name. A notebook displays it.

    `name` is the export that `cuda-gl-view` attaches to. If another process shows the same name,
    this one has a number after it, as in "loss-2".
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._export: Export | None = None
        self._window: Window | None = None
        self._opening = threading.Lock()
        self._drawing = threading.Lock()
        self._sequence = 0
        self._notes: list[str] = []
        # The plane's name of each key of the last picture.
        self._plane_names: dict[object, str] = {}
        # Why there is no picture of the last call, if there is none.
        self._problem: str | None = "nothing has been shown"
        self._is_announced = False
        self._is_closed = False
        # Whether `close` was called. An old name ends without that, and leaves its window open.
        self._is_dismissed = False
        self._is_displayed = True

    def save(self, path: str | os.PathLike[str], plane: object = None) -> None:
        """Saves the picture as a PNG, as `cuda-gl-view --out` does. This waits for the GPU.

        A dict's tensors are side by side, unless `plane` is the key of one.
        """
        name = None if plane is None else self._plane_names.get(plane, str(plane))
        Path(path).write_bytes(self._png(name))

    def close(self) -> None:
        """Closes the window and frees the memory. The next `show` of its name starts anew."""
        self._is_dismissed = True
        if self._window is not None:
            self._window.close()
            self._window = None
        self._end("it is closed")

    def _repr_png_(self) -> bytes | None:
        self._is_displayed = True
        return None if self._problem else self._png(None)

    def __repr__(self) -> str:
        words = [repr(self.name), *self._notes]
        if self._problem:
            words.append(self._problem)
        return f"Shown({', '.join(words)})"

    def _png(self, plane: str | None) -> bytes:
        if self._problem or self._export is None:
            raise UsageError(f"{self.name!r} has no picture: {self._problem}")
        sequence = self._sequence
        self._export.flush()
        with self._drawing:
            return _native.png(self.name, self._export.device, sequence, plane)

    def _has_viewer(self) -> bool:
        """A PNG is drawn by a reader too, which must not pass for a window."""
        with self._drawing:
            return self._export is not None and self._export.readers > 0

    def _end(self, reason: str) -> None:
        self._is_closed = True
        self._problem = reason
        if self._window is not None:
            self._window.leave_open()
            self._window = None
        if self._export is not None:
            self._export.close()

    def _open_export(self, planes: Mapping[str, Any]) -> Export:
        devices = (it for it in map(device_of, planes.values()) if it is not None)
        device = next(devices, None)
        wanted = self.name
        number = 1
        while True:
            try:
                return Export(Name(self.name), wait=False, allow_host_memory=True, device=device)
            except NameInUse:
                number += 1
                self.name = f"{wanted}-{number}"

    def _publish(self, tensors: Any, hints: list[str], stream: object) -> None:
        planes, names, self._notes = _planes_and_notes(tensors)
        if not planes:
            if self._notes:
                say("there is no tensor to draw, only numbers or text")
            return
        with self._opening:
            if self._export is None:
                self._export = self._open_export(planes)
        lines = hints + [f"note={note}" for note in self._notes]
        metadata = "\n".join(lines).encode(errors="replace")
        try:
            sequence = self._export.publish(planes, metadata, stream=stream)
        except UsageError:
            usable = _usable(planes, self._export.device, stream)
            if len(usable) in (0, len(planes)):
                raise
            sequence = self._export.publish(usable, metadata, stream=stream)
        self._sequence = sequence
        self._plane_names = names
        self._problem = None
        self._is_displayed = False


def _usable(planes: Mapping[str, Any], device: int, stream: object) -> dict[str, Any]:
    """Those of a refused dict's values that are tensors."""
    usable = {}
    problems = []
    for name, tensor in planes.items():
        try:
            Sources([tensor], device, stream, [True])
            usable[name] = tensor
        except UsageError as error:
            problems.append(f"{name!r} is left out: {error}")
    for problem in problems if usable else ():
        say(problem)
    return usable
