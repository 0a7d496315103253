"""A picture in one line: in a window, a file or a notebook."""

from __future__ import annotations

import collections
import math
import os
import shlex
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any, Literal, SupportsFloat, get_args

from ._compile import eager
from ._errors import UsageError
from ._options import Layout, check_layout
from ._shown import Shown, say
from ._window import Window, has_display

Colormap = Literal["gray", "viridis", "inferno", "turbo", "blue-red", "magma", "plasma", "cividis"]
COLORMAPS: tuple[Colormap, ...] = get_args(Colormap)

# Each name holds descriptors and GPU memory, and each window a CUDA context.
MOST_NAMES = 32
MOST_WINDOWS = 8


class Gallery:
    """The names that this process shows."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.lock = threading.Lock()
        # The name that was shown longest ago is first.
        self.by_name: collections.OrderedDict[str | None, Shown] = collections.OrderedDict()
        # Those that were given a window, or were said to have none.
        self.announced: list[Shown] = []
        self.ending: list[threading.Thread] = []
        self.notebook = _notebook()
        if self.notebook is not None:
            self.notebook.events.register("post_run_cell", self.display_news)

    def find(self, name: str | None) -> Shown:
        with self.lock:
            shown = self.by_name.get(name)
            if shown is None or shown._is_closed:
                shown = self.by_name[name] = Shown(name or f"show-{self.process}")
            self.by_name.move_to_end(name)
            if len(self.by_name) > MOST_NAMES:
                self.end_oldest()
            return shown

    def end_oldest(self) -> None:
        """Freeing can wait for the GPU, so a thread does it, unless too many are waiting."""
        _, oldest = self.by_name.popitem(last=False)
        reason = f"{MOST_NAMES} other names have been shown since"
        self.ending = [thread for thread in self.ending if thread.is_alive()]
        if len(self.ending) >= MOST_NAMES:
            self.ending.pop(0).join()
        self.ending.append(threading.Thread(target=oldest._end, args=(reason,)))
        self.ending[-1].start()

    def announce(self, shown: Shown, name: str | None) -> None:
        """Opens the window of a new export, or says how else to see it."""
        with self.lock:
            if shown._is_announced or shown._export is None:
                return
            shown._is_announced = True
            self.announced = [it for it in self.announced if not it._is_dismissed]
            is_one_too_many = len(self.announced) >= MOST_WINDOWS
            if not is_one_too_many:
                self.announced.append(shown)
        command = f"cuda-gl-view {_argument(shown.name)}"
        advice = f"Run `{command}` in a desktop on this machine, or `{command} --out FILE.png`."
        if has_display() and is_one_too_many:
            say(f"only {MOST_WINDOWS} names get a window; show a name again to update it", advice)
        elif has_display():
            identity = f"name {name}" if name else f"script {_script()}"
            shown._window = Window(
                shown.name,
                shown._export.device,
                identity,
                shown._has_viewer,
                lambda it: say(it, advice),
            )
        elif self.notebook is None and not is_one_too_many:
            warnings.warn(f"there is no display. {advice}", RuntimeWarning, stacklevel=4)

    def display_news(self, _result: object) -> None:
        """At the end of a notebook's cell, displays what it has shown and not displayed itself."""
        for shown in list(self.by_name.values()):
            if not shown._is_displayed and not shown._is_closed:
                sys.modules["IPython"].display.display(shown)


_gallery: Gallery | None = None
_starting = threading.Lock()


def _this_gallery() -> Gallery:
    global _gallery
    with _starting:
        if _gallery is None or _gallery.process != os.getpid():
            _gallery = Gallery()
        return _gallery


def _notebook() -> Any:
    """IPython's shell, if this process is a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def _script() -> str:
    return os.path.abspath(getattr(sys.modules.get("__main__"), "__file__", None) or "")


def _argument(name: str) -> str:
    """The name as a shell must give it to the viewer."""
    is_plain = name[0].isalnum()
    return shlex.quote(name) if is_plain else f"--name={shlex.quote(name)}"


def _hints(
    layout: Layout | None, ends: Sequence[SupportsFloat] | None, colormap: Colormap | None
) -> list[str]:
    """The lines of metadata that the viewer reads."""
    hints = []
    if layout is not None:
        check_layout(layout)
        hints.append(f"axes={layout}")
    if colormap is not None:
        if colormap not in COLORMAPS:
            raise UsageError(f"the colormap {colormap!r} is none of {COLORMAPS}")
        hints.append(f"colormap={colormap}")
    if ends is not None:
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            raise UsageError(f"the range is {ends!r}; give two numbers, as in (0, 1)") from None
        # The ends may come from the data, so bad ones can turn up after hours.
        if math.isfinite(low) and math.isfinite(high) and low != high:
            hints.append(f"range={low!r},{high!r}")
        else:
            say("the range is ignored while its ends are equal or not finite")
    return hints


@eager
def show(
    tensors: Any,
    name: str | None = None,
    *,
    layout: Layout | None = None,
    range: Sequence[SupportsFloat] | None = None,
    colormap: Colormap | None = None,
    stream: object = None,
) -> Shown:
    """Shows a tensor, or `{key: tensor}`, in a window of another process, and returns at once.

    A picture, a batch or a feature map of any type will do. A dict's numbers and text go into the
    window's title. Call it again to update the picture. With no display, the handle that it gives
    can still `save` the picture, and a notebook displays it.

    name: any text. Each has a window, and is the export that `cuda-gl-view NAME` attaches to. By
        default it is `show-` and the process id.
    layout: how to read a shape that could be several things.
    range: the values at the two ends of the colours. By default it follows the values.
    colormap: the colours of a single channel.

    It raises only for a malformed `layout`, `range` or `colormap`. It tells of any other problem
    once, on stderr. A window that is closed or stopped changes nothing here, and stays closed.
    """
    hints = _hints(layout, range, colormap)
    # A name from a file's may have bytes that are no text.
    name = None if name is None else str(name).encode(errors="backslashreplace").decode() or None
    gallery = _this_gallery()
    shown = gallery.find(name)
    try:
        shown._publish(tensors, hints, stream)
    except Exception as error:
        shown._problem = str(error)
        say(f"the picture is left out: {error}")
    try:
        gallery.announce(shown, name)
    except RuntimeWarning as warning:  # The program has made warnings errors.
        say(str(warning))
    except Exception as error:
        say(f"the viewer cannot start: {error}")
    return shown
