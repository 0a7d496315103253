"""Describes each library's tensors so that their values are those that the library would print."""

import contextlib
import sys
from typing import Any

from . import _streams
from ._errors import Error, UsageError, WrongType
from ._native import Source
from ._streams import is_instance

DLPACK_VERSION = (1, 3)
DLPACK_GPU_TYPES = (2, 13)  # CUDA's plain and managed memory.
NO_ORDERING = -1
# The formats of the buffer protocol, by their kind.
BUFFER_KINDS = {"uint": "BHILQNc", "int": "bhilqn", "float": "efd"}


def _unreadable(tensor: object, error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    return UsageError(
        f"this {type(tensor).__name__} gives no access to its values ({error}); "
        "give a plain, dense tensor on one device"
    )


def device_of(tensor: Any) -> int | None:
    """`None` for a tensor on the host, or one that does not say."""
    if is_instance(tensor, "torch", "Tensor"):
        return int(tensor.get_device()) if tensor.is_cuda else None
    if not hasattr(tensor, "__dlpack_device__"):
        return None
    try:
        kind, index = tensor.__dlpack_device__()
    except Exception as error:
        raise _unreadable(tensor, error) from error
    return int(index) if kind in DLPACK_GPU_TYPES else None


def _torch_problem(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"a {type(tensor).__name__}, which computes its values; give a plain tensor of them"
    if tensor.is_nested:
        return "nested; pad it, or give one of its parts"
    if tensor.layout is not torch.strided:
        return "not dense; give its `to_dense()`"
    if tensor.is_quantized:
        return "quantized; give its `dequantize()`"
    if not (tensor.is_cuda or tensor.is_cpu):
        return f"on the device {tensor.device}; move it to a CUDA GPU or the host"
    return None


def from_torch(tensor: Any) -> Source:
    """This orders nothing, and is wrong for a tensor that `is_lazy`."""
    try:
        if problem := _torch_problem(tensor):
            raise UsageError(f"the tensor is {problem}")
        if tensor.requires_grad:
            tensor = tensor.detach()
        source = Source.from_capsule(sys.modules["torch"].utils.dlpack.to_dlpack(tensor))
        # Sharded training frees parameters' storage.
        if tensor.untyped_storage().nbytes() < source.span:
            raise UsageError("the tensor's storage has been freed, so it has no values to take")
        return source
    except Exception as error:
        raise _unreadable(tensor, error) from error


def from_plain_torch(tensor: Any, device: int) -> Source | None:
    """The usual tensor, quickly: PyTorch's own, on that GPU, with its values in its memory."""
    torch = sys.modules.get("torch")
    if torch is None or type(tensor) is not torch.Tensor:
        return None
    if not tensor.is_cuda or tensor.get_device() != device or tensor.is_neg():
        return None
    try:
        source = Source.from_capsule(torch.utils.dlpack.to_dlpack(tensor))
        return source if tensor.untyped_storage().nbytes() >= source.span else None
    except Exception:  # `from_torch` says why.
        return None


def is_lazy(tensor: Any) -> bool:
    """Whether its description alone would be misread, so that it needs `packed`."""
    if is_instance(tensor, "torch", "Tensor"):
        return bool(tensor.is_neg())
    return False


def from_numpy(array: Any) -> Source:
    if is_instance(array, "numpy.ma", "MaskedArray") and sys.modules["numpy.ma"].is_masked(array):
        raise UsageError("the array has masked values; say what they are with its `filled`")
    if array.dtype.names:
        raise UsageError("a structured array can only go into a buffer; give one of its fields")
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    interface = array.__array_interface__
    dtype = interface["typestr"] if array.dtype.kind in "uifb" else array.dtype.name
    return Source.from_address(
        interface["data"], dtype, array.shape, interface["strides"], True, array
    )


def from_cuda_interface(tensor: object, interface: dict[str, Any]) -> Source:
    if interface.get("mask") is not None:
        raise UsageError("the array has a mask; fill its masked values first")
    try:
        order, kind = interface["typestr"][0], interface["typestr"][1:]
        if kind[1:] == "1":
            order = "|"
        elif order != ">":
            order = "<"
        address, is_read_only = interface["data"]
        data, strides = (address, bool(is_read_only)), interface.get("strides")
        return Source.from_address(data, order + kind, interface["shape"], strides, False, tensor)
    except Exception as error:
        raise _unreadable(tensor, error) from error


def from_dlpack(tensor: Any, stream: int | None) -> Source:
    """The tensor's library orders its work on it before `stream`."""
    try:
        try:
            capsule = tensor.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
        except TypeError:  # The library knows only the legacy form.
            capsule = tensor.__dlpack__(stream=stream)
    except Exception as error:
        raise _unreadable(tensor, error) from error
    return Source.from_capsule(capsule)


def from_buffer(thing: Any) -> Source:
    """A copy of `bytes`, an `array.array`, or anything else with the buffer protocol."""
    try:
        view = memoryview(thing)
    except TypeError:
        raise WrongType(
            f"this {type(thing).__name__} is no tensor: it has neither DLPack nor the CUDA array "
            "interface, and is no NumPy array"
        ) from None
    data, code = thing if type(thing) is bytes else view.tobytes(), view.format.lstrip("@=<")
    for kind, codes in BUFFER_KINDS.items():
        if len(code) == 1 and code in codes:
            return Source.from_bytes(data, f"{kind}{8 * view.itemsize}", view.shape or ())
    raise UsageError(f"items of the format {view.format!r} cannot be taken; give their `bytes`")


def can_pack(tensor: Any) -> bool:
    return hasattr(tensor, "contiguous") or hasattr(tensor, "flags") and hasattr(tensor, "copy")


def packed(tensor: Any) -> Any:
    """A contiguous copy with the values worked out, made on its library's current stream."""
    if is_instance(tensor, "torch", "Tensor"):
        return tensor.detach().contiguous().resolve_neg()
    return tensor.contiguous() if hasattr(tensor, "contiguous") else tensor.copy(order="C")


def on_stream(
    tensor: Any, device: int, stream: _streams.Stream
) -> contextlib.AbstractContextManager[object] | None:
    """Makes a stream the current one of the tensor's library, if that has a safe way to."""
    scope: contextlib.AbstractContextManager[object] | None = None
    if is_instance(tensor, "torch", "Tensor"):
        cuda = sys.modules["torch"].cuda
        if stream.handle == _streams.LEGACY:
            scope = cuda.stream(cuda.default_stream(device))
        else:
            scope = cuda.stream(cuda.ExternalStream(stream.handle, device))
    elif is_instance(tensor, "cupy", "ndarray") and is_instance(
        stream.owner, "cupy.cuda", "Stream"
    ):
        # Only its own: what `Stream.from_external` gives can destroy the stream when it is dropped.
        scope = stream.owner
    return scope
