"""Tensors that come in, from any library."""

import collections
import contextlib
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import _native, _streams
from ._errors import UsageError
from ._streams import Stream, is_instance

DLPACK_VERSION = (1, 3)
DLPACK_GPU_TYPES = (2, 13)  # CUDA's plain and managed memory.
KINDS = {"u": "uint", "i": "int", "f": "float"}

Shape = int | Sequence[int]


class _Held(NamedTuple):
    """Tensors whose library could reuse their memory while our work on it is still queued."""

    done: _native.Event
    sources: list[_native.Source]
    streams: list[Stream | None]  # A source may hold a frame, whose end needs its streams alive.


_held: collections.deque[_Held] = collections.deque()


def release_finished() -> None:
    """Lets go of the tensors that earlier calls have finished with."""
    with contextlib.suppress(IndexError):  # Another thread may take the last one.
        while _held:
            if not (oldest := _held.popleft()).done.has_passed():
                _held.appendleft(oldest)
                break
            oldest.sources.clear()


def shape_of(shape: Shape) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Iterable) else (shape,)


def dtype_name(dtype: object) -> str:
    """Of a name, or of NumPy's, PyTorch's or JAX's object for it."""
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
    short = re.fullmatch(r"([uif])([1248])", name)  # Such as "f4".
    return f"{KINDS[short[1]]}{8 * int(short[2])}" if short else name


def device_of(tensor: Any) -> int | None:
    """`None` for a tensor on the host, or one that does not say."""
    if is_instance(tensor, "torch", "Tensor"):
        return int(tensor.device.index) if tensor.is_cuda else None
    kind, index = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (1, 0)
    return int(index) if kind in DLPACK_GPU_TYPES else None


def is_bottom_first(tensor: object) -> bool:
    return isinstance(tensor, _native.Tensor) and tensor.bottom_first


def _from_interface(tensor: object, interface: dict[str, Any], on_host: bool) -> _native.Source:
    order, kind, size = interface["typestr"][0], interface["typestr"][1], interface["typestr"][2:]
    strides = interface.get("strides")
    if order == ">" or kind not in "uifb" or interface.get("mask") is not None:
        raise UsageError(f"a masked array, or one of {interface['typestr']}, cannot be taken")
    if not isinstance(interface["data"], tuple) or any(it % int(size) for it in strides or ()):
        raise UsageError("the array has no address, or strides that are no whole elements")
    dtype = "bool" if kind == "b" else f"{KINDS[kind]}{8 * int(size)}"
    strides = [stride // int(size) for stride in strides] if strides else None
    address, shape = interface["data"][0], interface["shape"]
    return _native.Source.from_address(address, dtype, shape, strides, on_host, tensor)


def _from_dlpack(tensor: Any, stream: int | None) -> _native.Source:
    try:
        capsule = tensor.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:  # The library knows only the legacy form.
        capsule = tensor.__dlpack__(stream=stream)
    return _native.Source.from_capsule(capsule)


def _contiguous(tensor: Any) -> Any:
    if hasattr(tensor, "contiguous"):
        return tensor.contiguous()
    flags = getattr(tensor, "flags", None)
    return tensor if getattr(flags, "c_contiguous", True) else tensor.copy(order="C")


class Sources:
    """The tensors of one call, ordered before its stream. Use it in a `with` around the call."""

    def __init__(
        self, tensors: Iterable[Any], device: int, stream: object, contiguous: Sequence[bool]
    ) -> None:
        tensors = list(tensors)
        self.device, self.is_stream_given = device, stream is not None
        self.theirs = [_streams.of_library(tensor, device) for tensor in tensors]
        first = next(filter(None, self.theirs), None)
        self.stream = first if first and stream is None else _streams.current(device, stream)
        self.followed: set[int] = set()  # The other streams that the tensors were made on.
        self.all = [
            self._take(*each) for each in zip(tensors, self.theirs, contiguous, strict=True)
        ]
        # The package's own tensors order their memory's next use by themselves.
        self.elsewhere = [
            source
            for tensor, source, theirs in zip(tensors, self.all, self.theirs, strict=True)
            if not (source.is_on_host or isinstance(tensor, _native.Tensor))
            and (theirs is None or theirs.handle != self.stream.handle)
        ]

    def _take(self, tensor: Any, theirs: Stream | None, contiguous: bool) -> _native.Source:
        if 0 in (shape := getattr(tensor, "shape", ())):
            raise UsageError(f"a tensor of {tuple(shape)} is empty; leave it out, or pad it")
        is_torch = is_instance(tensor, "torch", "Tensor")
        if is_torch and tensor.requires_grad:
            tensor = tensor.detach()
        # CuPy 14 divides strides as unsigned numbers for DLPack, which spoils negative ones.
        is_backward = is_instance(tensor, "cupy", "ndarray") and min(tensor.strides, default=0) < 0
        if contiguous or is_backward:
            tensor = _contiguous(tensor)
        if is_instance(tensor, "numpy", "generic"):
            tensor = tensor[...]
        if is_instance(tensor, "numpy", "ndarray"):
            return _from_interface(tensor, tensor.__array_interface__, on_host=True)
        if hasattr(tensor, "__dlpack__"):
            if (device := device_of(tensor)) is None:
                return _from_dlpack(tensor, None)
            if device != self.device:
                raise UsageError(f"the tensor is on GPU {device}, but this is on {self.device}")
            if theirs is None:
                return _from_dlpack(tensor, self.stream.handle)
            self._follow(theirs.handle)
            with self._device_of(is_torch):
                return _from_dlpack(tensor, -1)
        if interface := getattr(tensor, "__cuda_array_interface__", None):
            self._follow(theirs.handle if theirs else interface.get("stream", _streams.LEGACY))
            return _from_interface(tensor, interface, on_host=False)
        raise UsageError(
            f"this {type(tensor).__name__} is no tensor: it has neither DLPack nor the CUDA array "
            "interface, and is no NumPy array"
        )

    def _device_of(self, is_torch: bool) -> contextlib.AbstractContextManager[object]:
        """PyTorch exports only the current device's tensors."""
        if is_torch and (cuda := sys.modules["torch"].cuda).current_device() != self.device:
            return cuda.device(self.device)  # type: ignore[no-any-return]
        return contextlib.nullcontext()

    def _follow(self, earlier: int | None) -> None:
        if earlier is not None and earlier != self.stream.handle:
            _native.Event(self.device, earlier).hold_up(self.stream.handle)
            self.followed.add(earlier)

    def __enter__(self) -> "Sources":
        return self

    def __exit__(self, *exception: object) -> None:
        release_finished()
        if self.elsewhere:
            done = _native.Event(self.device, self.stream.handle)
            _held.append(_Held(done, self.elsewhere, [self.stream, *self.theirs]))
            if not self.is_stream_given:
                for stream in self.followed:
                    done.hold_up(stream)
