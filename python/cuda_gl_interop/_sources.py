"""The tensors that a call takes, and how its stream is ordered with theirs."""

import collections
import contextlib
import operator
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from . import _libraries, _streams
from ._errors import UsageError, WrongType
from ._libraries import device_of as device_of
from ._native import Event, Source, Tensor, pack
from ._streams import LEGACY, Stream, is_instance

KINDS = {"u": "uint", "i": "int", "f": "float"}

Shape = int | Sequence[int]


class _Held(NamedTuple):
    """Tensors whose library could reuse their memory while our work on it is still queued."""

    done: Event
    tensors: list[object]
    streams: list[Stream | None]  # A tensor may hold a frame, whose end needs its streams alive.


_held: collections.deque[_Held] = collections.deque()


def release_finished() -> None:
    """Lets go of the tensors that earlier calls have finished with."""
    if not _held:
        return
    with contextlib.suppress(IndexError):  # Another thread may take the last one.
        while _held:
            if not (oldest := _held.popleft()).done.has_passed():
                _held.appendleft(oldest)
                break
            oldest.tensors.clear()


def whole(value: Any, name: str, least: int = 0, below: int = 1 << 32) -> int:
    """An argument that must be an integer."""
    try:
        number = operator.index(value)
    except TypeError:
        raise WrongType(f"`{name}` must be an integer, but is {value!r}") from None
    if not least <= number < below:
        raise UsageError(f"`{name}` is {number}, but must be from {least} to {below - 1}")
    return number


def shape_of(shape: Shape, least: int = 0) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, Iterable) else (shape,)
    return tuple(whole(size, "shape", least, 1 << 62) for size in sizes)


def dtype_name(dtype: object) -> str:
    """Of a name, or of NumPy's, PyTorch's or JAX's object for it."""
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2].removesuffix("_")
    short = re.fullmatch(r"[<=|]?([uif])([1248])", name)  # Such as "f4".
    return f"{KINDS[short[1]]}{8 * int(short[2])}" if short else name


def is_bottom_first(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and tensor.bottom_first


class _Input:
    """One tensor: the GPU that it is on, if it says, and the stream that it was made on."""

    __slots__ = ("gpu", "is_plain", "must_pack", "source", "tensor", "theirs")
    source: Source
    must_pack: bool
    gpu: int | None
    theirs: Stream | None

    def __init__(self, tensor: Any, plain: Source | None, device: int) -> None:
        self.is_plain = plain is not None
        if plain is not None:
            self.tensor = tensor
            self.source = plain
            self.gpu = device
            self.theirs = Stream(_streams.of_torch(device))
            return
        self.tensor = tensor[...] if is_instance(tensor, "numpy", "generic") else tensor
        self.gpu = None if is_instance(self.tensor, "numpy", "ndarray") else device_of(tensor)
        self.theirs = None if self.gpu is None else _streams.of_library(tensor, self.gpu)

    def describe(self, device: int, stream: int) -> None:
        tensor = self.tensor
        if is_instance(tensor, "torch", "Tensor"):
            self.source = _libraries.from_torch(tensor)
        elif is_instance(tensor, "numpy", "ndarray"):
            self.source = _libraries.from_numpy(tensor)
        elif is_instance(tensor, "cupy", "ndarray") and min(tensor.strides, default=0) < 0:
            # CuPy 14 divides strides as unsigned numbers for DLPack, which spoils negative ones.
            self._describe_by_interface(device)
        elif hasattr(tensor, "__dlpack__"):
            try:
                self._describe_by_dlpack(device, stream)
            except UsageError:
                # Some decoders' `__dlpack__` takes no stream handle of 64 bits.
                if not self._has_interface():
                    raise
                self._describe_by_interface(device)
        elif self._has_interface():
            self._describe_by_interface(device)
        else:
            self.source = _libraries.from_buffer(tensor)

    def _has_interface(self) -> bool:
        try:
            return bool(self.tensor.__cuda_array_interface__)
        except Exception:
            return False

    def _describe_by_dlpack(self, device: int, stream: int) -> None:
        if self.gpu is None:
            self.source = _libraries.from_dlpack(self.tensor, None)
        elif self.theirs is not None:
            self.source = _libraries.from_dlpack(self.tensor, _libraries.NO_ORDERING)
        elif self.gpu == device:
            self.source = _libraries.from_dlpack(self.tensor, stream)
        else:
            self.source = _libraries.from_dlpack(self.tensor, LEGACY)
            self.theirs = Stream(LEGACY)

    def _describe_by_interface(self, device: int) -> None:
        interface = self.tensor.__cuda_array_interface__
        self.source = _libraries.from_cuda_interface(self.tensor, interface)
        self.gpu = self.source.find_gpu(device)
        if self.theirs is None:
            # Numba names no stream for its default one, even with work queued there.
            self.theirs = _streams.given(interface.get("stream") or LEGACY)


class Sources:
    """The tensors of one call. Use it in a `with` around the call, which orders them before it.

    Until then it has waited for nothing, so a call can still be refused by what `all` describes.
    `contiguous` says for each tensor whether the call needs it so.
    """

    def __init__(
        self, tensors: Collection[Any], device: int, stream: object, contiguous: Sequence[bool]
    ) -> None:
        self.device, self._is_stream_given = device, stream is not None
        self._inputs: list[_Input] = []
        self._elsewhere: list[object] = []
        plain = [_libraries.from_plain_torch(tensor, device) for tensor in tensors]
        self.all = [it for it in plain if it is not None and it.is_contiguous]
        # Then there is nothing to order, copy or hold.
        self.is_ready = stream is None and 0 < len(self.all) == len(plain) and all(contiguous)
        if self.is_ready:
            self.stream = Stream(_streams.of_torch(device))
            return
        self._inputs = [_Input(*it, device) for it in zip(tensors, plain, strict=True)]
        self.stream = self._choose_stream(stream)
        self._followed: set[tuple[int, int]] = set()  # The GPU and handle of each other stream.
        for it, must_be_contiguous in zip(self._inputs, contiguous, strict=True):
            if not it.is_plain:
                it.describe(device, self.stream.handle)
            source = it.source
            if must_be_contiguous and not source.is_contiguous:
                it.must_pack = True
            elif it.is_plain:
                it.must_pack = False
            else:
                # An upload takes all that a tensor spans, which for a slice can be far more.
                is_slice = source.is_on_host and source.span > 2 * source.nbytes
                is_slice = is_slice and _libraries.can_pack(it.tensor)
                it.must_pack = is_slice or _libraries.is_lazy(it.tensor)
        self.all = [it.source for it in self._inputs]

    def _choose_stream(self, stream: object) -> Stream:
        if stream is None:
            for it in self._inputs:
                if it.theirs is not None and it.gpu == self.device:
                    return it.theirs
        return _streams.current(self.device, stream)

    def check_writable(self) -> None:
        """For tensors that the call fills. It then uses their own memory, and never a copy."""
        for it in self._inputs:
            is_array = is_instance(it.tensor, "numpy", "ndarray")
            is_copy = is_array and not (it.tensor.dtype.isnative and it.tensor.flags.aligned)
            if it.source.is_read_only or is_copy or is_instance(it.tensor, "jax", "Array"):
                raise UsageError(f"this {type(it.tensor).__name__} cannot be written in place")
            if _libraries.is_lazy(it.tensor):
                raise UsageError("`out` is a negated view; give a plain tensor")
            if (it.source.is_on_host or it.gpu != self.device) and not it.source.is_contiguous:
                raise UsageError("`out` must be contiguous, unless it is on this GPU")

    def note_written(self) -> None:
        """Autograd must refuse a graph that saved the old values, as after PyTorch's own writes."""
        for it in self._inputs:
            if is_instance(it.tensor, "torch", "Tensor") and not it.tensor.is_inference():
                sys.modules["torch"].autograd.graph.increment_version(it.tensor)

    def _follow(self, gpu: int, earlier: int) -> None:
        if gpu != self.device or earlier != self.stream.handle:
            Event(gpu, earlier).hold_up(self.device, self.stream.handle)
            self._followed.add((gpu, earlier))

    def _pack(self, it: _Input) -> None:
        """The copy is part of the call, so it too follows the work on the call's stream."""
        scope: contextlib.AbstractContextManager[object] | None = contextlib.nullcontext()
        handle = self.stream.handle
        if it.gpu is not None and it.theirs is not None:
            if it.gpu != self.device:
                scope = None
            elif it.theirs.handle != handle:
                scope = _libraries.on_stream(it.tensor, self.device, self.stream)
            if scope is None:
                Event(self.device, handle).hold_up(it.gpu, it.theirs.handle)
        with scope or contextlib.nullcontext():
            it.tensor = _libraries.packed(it.tensor)
        it.describe(self.device, handle)
        if scope is None and it.gpu is not None and it.theirs is not None:
            self._follow(it.gpu, it.theirs.handle)

    def __enter__(self) -> "Sources":
        for index, it in enumerate(self._inputs):
            original = it.source
            if original.is_on_host:
                original.settle(self.device, self.stream.handle)
            elif it.gpu is not None and it.theirs is not None:
                self._follow(it.gpu, it.theirs.handle)
            if it.must_pack and _libraries.can_pack(it.tensor):
                self._pack(it)
                self.all[index] = it.source
            elif it.must_pack:
                copy = pack(original, self.device, self.stream.handle)
                self.all[index] = _libraries.from_dlpack(copy, self.stream.handle)
            if not self._is_reused_in_order(it):
                self._elsewhere += [original, it.source]
        return self

    def _is_reused_in_order(self, it: _Input) -> bool:
        """Whether its memory's next use follows the call, even if the tensor is dropped at once."""
        if it.source.is_on_host or isinstance(it.tensor, Tensor):
            return True
        # A library that has no current stream has no promise about its allocator either.
        has_stream = it.gpu == self.device and _streams.has_current_stream(it.tensor)
        return has_stream and it.theirs is not None and it.theirs.handle == self.stream.handle

    def __exit__(self, *exception: object) -> None:
        release_finished()
        if not self._elsewhere:
            return
        done = Event(self.device, self.stream.handle)
        streams = [self.stream, *(it.theirs for it in self._inputs)]
        _held.append(_Held(done, self._elsewhere, streams))
        for gpu, stream in self._followed:
            if gpu != self.device or not self._is_stream_given:
                done.hold_up(gpu, stream)
