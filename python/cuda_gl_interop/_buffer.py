"""Buffers."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from . import _native, _objects
from ._compile import eager
from ._errors import UsageError
from ._native import Port, Tensor
from ._objects import GlObject
from ._sources import Shape, dtype_name, shape_of, whole
from ._streams import is_instance

T = TypeVar("T")


def _is_bytes(tensor: Any) -> bool:
    is_view = isinstance(tensor, memoryview) and tensor.format == "B" and tensor.ndim == 1
    return is_view or isinstance(tensor, bytes | bytearray)


def fitted_shape(shape: Shape | None, dtype: str, nbytes: int) -> tuple[int, ...]:
    """A size of -1 becomes as many as fit."""
    item_size = _native.item_size(dtype)
    sizes = (-1,) if shape is None else shape_of(shape, -1)
    if sizes.count(-1) == 1:
        rest = nbytes // max(-item_size * math.prod(sizes), 1)
        sizes = tuple(rest if it == -1 else it for it in sizes)
    if min(sizes, default=1) < 1 or math.prod(sizes) * item_size > nbytes:
        raise UsageError(f"{dtype} {sizes} does not fit {nbytes} bytes")
    return sizes


class Buffer(GlObject):
    """A GL buffer that tensors are copied into and out of.

    `gl_name` is its name in GL, and `nbytes` its size. `shape` and `dtype` are those of `read`.
    """

    _needs_contiguous = True

    def __init__(
        self,
        interop: _native.Interop,
        native: _native.GlObject,
        shape: Shape | None,
        dtype: object,
        owner: object = None,
        refresh: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(interop, native, owner, refresh)
        self.gl_name, self.nbytes = native.gl_name, native.nbytes
        self._given_dtype = None if dtype is None else dtype_name(dtype)
        self.dtype = self._given_dtype or "uint8"
        try:
            self.shape = fitted_shape(shape, self.dtype, self.nbytes)
        except UsageError:
            self.close()
            raise
        self._start_at(0)

    def _start_at(self, offset: int) -> None:
        self._offset = offset
        self._port = Port.of_buffer(self._native, self._given_dtype, self.shape, offset)

    @overload
    def read(self, *, out: None = None, stream: object = None) -> Tensor: ...
    @overload
    def read(self, *, out: T, stream: object = None) -> T: ...
    @eager
    def read(self, *, out: Any = None, stream: object = None) -> Any:
        """A copy of it, which owns its memory; or fills and returns `out`."""
        if out is None:
            return _objects.read([self], stream)[0]
        _objects.read_into(self, out, stream)
        return out

    @eager
    def write(self, tensor: Any, *, offset: int = 0, stream: object = None) -> None:
        """Copies a tensor's scalars into it, in order, from byte `offset` on.

        The tensor has the buffer's `dtype`, and whole rows of its `shape` or one dimension. `bytes`
        and NumPy's structured arrays go in as they are.
        """
        target = self
        if offset != 0:
            target = copy.copy(self)
            target._start_at(whole(offset, "offset", below=1 << 62))
        if stream is not None or not _objects.write_plain(target, tensor):
            _objects.write([(target, tensor)], stream)

    def _inputs(self, tensor: Any) -> tuple[Port, list[Any]]:
        port = self._ready_port()
        if is_instance(tensor, "numpy", "ndarray") and tensor.dtype.names:
            if tensor.dtype.hasobject:
                raise UsageError("the array has Python objects, which GL cannot read")
            tensor = tensor.tobytes()
        if _is_bytes(tensor):
            port = Port.of_buffer(self._native, None, [self.nbytes], self._offset)
        return port, [tensor]

    @contextmanager
    def map(self, *, copy: bool = True, stream: object = None) -> Iterator[Tensor]:
        """Lends it as a tensor to change in place; see `Interop.map`."""
        with _objects.mapped([self], copy, stream) as tensors:
            yield tensors[0]
