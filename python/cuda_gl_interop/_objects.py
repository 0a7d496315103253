"""What buffers and pictures have in common, and their reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import _libraries, _native, _streams, _wrappers
from ._closing import Closing
from ._errors import UsageError, WrongType
from ._native import Port, Source, Tensor
from ._sources import Sources, is_bottom_first, release_finished


class GlObject(Closing):
    """What one hand-over gives to CUDA."""

    _port: Port
    _needs_contiguous = False

    def __init__(
        self,
        interop: _native.Interop,
        native: _native.GlObject,
        owner: object = None,
        refresh: Callable[[], object] | None = None,
    ) -> None:
        self._interop, self._native, self._device = interop, native, interop.device
        # A wrapper's object may delete the GL object when it is collected.
        self._owner = None if isinstance(owner, int) else owner
        self._refresh = refresh  # It brings GL up to date with that object.

    def _ready_port(self) -> Port:
        if self._owner is not None:
            _wrappers.check_not_released(self._owner)
        if self._refresh:
            self._refresh()
        return self._port

    def _inputs(self, tensor: Any) -> tuple[Port, list[Any]]:
        """The port that `tensor` goes through, and the tensors that it consists of."""
        return self._ready_port(), [tensor]

    def close(self) -> None:
        """Frees it now, or ends its registration if it was adopted. This can be repeated."""
        self._native.close()
        self._owner = None


def _check(objects: Sequence[object]) -> None:
    for it in objects:
        if not isinstance(it, GlObject):
            raise WrongType(
                f"this {type(it).__name__} is no buffer, image, capture or part of a render target "
                "of this package; adopt it first"
            )


def read(objects: Sequence[GlObject], stream: object) -> tuple[Tensor, ...]:
    _check(objects)
    if not objects:
        return ()
    on = _streams.current(objects[0]._device, stream)
    ports = [(it._ready_port(), None) for it in objects]
    return tuple(objects[0]._interop.read(ports, on.handle))


def read_into(source: GlObject, out: Any, stream: object) -> None:
    port = source._ready_port()
    target = Sources([out], source._device, stream, [False])
    target.check_writable()
    ports = [(port, _ordered(out, target.all[0]))]
    source._interop.check_read(ports)
    with target:
        target.note_written()
        source._interop.read(ports, target.stream.handle)


def _ordered(tensor: Any, source: Source) -> Source:
    return source.turned_over() if is_bottom_first(tensor) else source


def write(pairs: Sequence[tuple[GlObject, Any]], stream: object, is_strict: bool = False) -> None:
    """If `is_strict`, each tensor must have the `dtype` and `channels` of its picture's options."""
    if not pairs:
        return
    objects = [it for it, _ in pairs]
    _check(objects)
    interop, device = objects[0]._interop, objects[0]._device
    inputs = [it._inputs(tensor) for it, tensor in pairs]
    tensors = [tensor for _, parts in inputs for tensor in parts]
    contiguous = [
        it._needs_contiguous for it, (_, parts) in zip(objects, inputs, strict=True) for _ in parts
    ]
    sources = Sources(tensors, device, stream, contiguous)

    def described() -> list[tuple[Port, list[Source]]]:
        each = map(_ordered, tensors, sources.all)
        return [(port, [next(each) for _ in parts]) for port, parts in inputs]

    interop.check_write(described(), is_strict)
    with sources:
        interop.write(described(), sources.stream.handle)


def write_plain(target: GlObject, tensor: Any) -> bool:
    """The short way, for a PyTorch tensor that needs no ordering and no copy. Says if it could."""
    source = _libraries.from_plain_torch(tensor, target._device)
    if source is None or target._needs_contiguous and not source.is_contiguous:
        return False
    target._interop.write([(target._ready_port(), [source])], _streams.of_torch(target._device))
    release_finished()
    return True


@contextmanager
def mapped(objects: Sequence[GlObject], copy: bool, stream: object) -> Iterator[tuple[Tensor, ...]]:
    _check(objects)
    if not objects:
        yield ()
        return
    if copy and len(set(objects)) < len(objects):
        raise UsageError("an object is given twice, so one of its two copies would be lost")
    device = objects[0]._device
    on = _streams.current(device, stream)
    ports = [it._ready_port() for it in objects]
    with objects[0]._interop.map(ports, bool(copy), on.handle) as mapping:
        tensors, borrowers = mapping.tensors(on.handle), _streams.Borrowers(device)
        for tensor in tensors:
            tensor._watch(borrowers.note)
        try:
            yield tuple(tensors)
        finally:
            for tensor in tensors:
                tensor._watch(None)
            on = _streams.current(device, stream)
            borrowers.hold_up(on)
            if not copy:
                mapping.follow(on.handle)
        if copy:
            mapping.write_back(tensors, on.handle)
