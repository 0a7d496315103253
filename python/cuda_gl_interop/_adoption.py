"""Lets a GL object be adopted again while the wrapper of its last adoption is still alive."""

import threading
import weakref
from collections.abc import Callable

from . import _gl, _native
from ._errors import AlreadyRegistered, StorageChanged

# Each adoption, by its thread, GL context, kind and name.
_adopted: weakref.WeakValueDictionary[object, _native.GlObject] = weakref.WeakValueDictionary()
# The `id` of what each was given.
_owners: weakref.WeakKeyDictionary[_native.GlObject, int] = weakref.WeakKeyDictionary()


def adopt(
    place: tuple[str, int],
    owner: object,
    attempt: Callable[[], _native.GlObject],
    is_stale: Callable[[_native.GlObject], bool],
    check: Callable[[_native.GlObject], object] = lambda _: None,
) -> _native.GlObject:
    """Closes an earlier adoption that is in the way, unless it is of `owner` and still good.

    `check` is given one with the same size and format, and can refuse before that is closed.
    """
    key = (threading.get_ident(), _gl.current_context(), *place)
    try:
        native = attempt()
    except (AlreadyRegistered, StorageChanged) as obstacle:
        earlier = _adopted.get(key)
        if earlier is None or not earlier.is_open:
            raise
        if _owners[earlier] == id(owner) and not is_stale(earlier):
            raise
        if isinstance(obstacle, AlreadyRegistered):
            check(earlier)
        earlier.close()
        native = attempt()
    _adopted[key], _owners[native] = native, id(owner)
    return native
