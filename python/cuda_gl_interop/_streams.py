"""Which stream a call acts on. A tensor library is asked only if the program has imported it."""

import enum
import sys
from typing import Any, NamedTuple

from ._errors import UsageError
from ._native import Event

LEGACY = 1
# Past the default streams a handle is an address. These are more likely PyTorch's `stream_id`s.
NO_HANDLES = range(3, 4096)


class DeviceType(enum.IntEnum):
    CUDA = 2


DLPACK_CUDA = DeviceType.CUDA


class Stream(NamedTuple):
    handle: int
    owner: Any = None  # What keeps it alive.


def given(stream: object) -> Stream:
    """A stream object of any library, or a raw handle."""
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0 or handle in NO_HANDLES:
        raise UsageError(f"{stream!r} is no CUDA stream")
    return Stream(handle or LEGACY, stream)


def is_instance(tensor: object, library: str, name: str) -> bool:
    return library in sys.modules and isinstance(tensor, getattr(sys.modules[library], name, ()))


def of_torch(device: int) -> int:
    # Triton asks this way too: it makes no Stream object. PyTorch never destroys its streams.
    return sys.modules["torch"]._C._cuda_getCurrentRawStream(device) or LEGACY


def _cupy(device: int) -> Stream:
    stream = sys.modules["cupy"].cuda.get_current_stream(device)
    return Stream(stream.ptr or LEGACY, stream)


def of_library(tensor: Any, device: int) -> Stream | None:
    """The current stream of a GPU tensor's library, if it has such a thing."""
    if is_instance(tensor, "torch", "Tensor"):
        return Stream(of_torch(device))
    if is_instance(tensor, "cupy", "ndarray"):
        return _cupy(device)
    if is_instance(tensor, "warp", "array"):
        return Stream(tensor.device.stream.cuda_stream or LEGACY, tensor.device.stream)
    return None


def has_current_stream(tensor: object) -> bool:
    libraries = (("torch", "Tensor"), ("cupy", "ndarray"), ("warp", "array"))
    return any(is_instance(tensor, library, name) for library, name in libraries)


def _uses_torch() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda is not None and bool(cuda.is_initialized())


def current(device: int, stream: object = None) -> Stream:
    """For a call that has no tensor to go by."""
    if stream is not None:
        return given(stream)
    handle = of_torch(device) if _uses_torch() else LEGACY
    if handle == LEGACY and hasattr(sys.modules.get("cupy"), "cuda"):
        return _cupy(device)
    return Stream(handle)


class Borrowers:
    """The streams that libraries take some tensors for, so that a later step can follow them."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._streams: dict[int, Stream] = {}
        self._has_unknown = False

    def note(self, handle: int | None) -> None:
        """A library names its current stream, and only as that can the stream be kept alive."""
        known = [Stream(LEGACY), current(self._device)]
        if hasattr(sys.modules.get("cupy"), "cuda"):
            known.append(_cupy(self._device))
        if found := next((it for it in known if it.handle == handle), None):
            self._streams[found.handle] = found
        else:
            self._has_unknown = True

    def hold_up(self, stream: Stream) -> None:
        """Makes `stream` wait for their work so far."""
        earlier = [None] if self._has_unknown else self._streams.keys() - {stream.handle}
        for handle in earlier:
            Event(self._device, handle).hold_up(self._device, stream.handle)


def current_device() -> int:
    if _uses_torch():
        return int(sys.modules["torch"].cuda.current_device())
    if hasattr(sys.modules.get("cupy"), "cuda"):
        return int(sys.modules["cupy"].cuda.Device().id)
    return 0
