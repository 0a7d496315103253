"""Reads an IpcExport's frames as PyTorch or CuPy tensors, with no copy.

This is the reference client of docs/protocol.md, and needs only the standard library and the NVIDIA
driver. For your own programs use the package cuda_gl_interop (docs/start.md), which is safe to
write to, waits for no unrelated work and has time-outs.

    with Reader("camera") as reader:
        for frame in reader:
            pixels = torch.as_tensor(frame, device="cuda")  # or cupy.asarray(frame)
            depth = torch.as_tensor(frame.planes["depth"], device="cuda")  # if it has that plane

A frame, and every tensor made from it, is read-only and lasts until the next one is asked for.
Clone what you keep.
"""

from __future__ import annotations

import argparse
import array
import contextlib
import ctypes
import importlib
import math
import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

MAGIC, VERSION, MESSAGE_BYTES, PLANE_BYTES, MAX_PACKET_BYTES = b"CGLI", 2, 64, 144, 6472
HELLO, WELCOME, FRAME, RELEASE = 1, 2, 3, 4
REFUSALS = {
    1: "it speaks another version of the protocol",
    2: "it is on another GPU",
    3: "it does not let this user in",
    4: "it has too many readers",
}
# By scalar code, as `struct` and the array interface spell them. Code 0 is read as bytes, and
# bfloat16, which neither knows, as its bits.
SCALARS = "BBbHhIiQqfdeH"
TYPES = "|u1 |u1 |i1 <u2 <i2 <u4 <i4 <u8 <i8 <f4 <f8 <f2 <u2".split()  # noqa: SIM905
U8, U16, F16 = 1, 3, 11
BOOLEAN = 1  # Among a plane's flags.
HALF_FLOAT_FORMATS = {0x822D, 0x822F, 0x881A}  # GL_R16F, GL_RG16F and GL_RGBA16F

u64 = ctypes.c_uint64


class ProtocolError(Exception):
    """The exporter refused us, or sent something that it must not."""


class Cuda:
    """The primary context of a device, which PyTorch and CuPy use too."""

    def __init__(self, ordinal: int) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so")
        except OSError:
            self.library = ctypes.CDLL("libcuda.so.1")
        self.device, self.context = ctypes.c_int(), ctypes.c_void_p()
        self.uuid = ctypes.create_string_buffer(16)
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(self.device), ordinal)
        self.call("cuDeviceGetUuid", self.uuid, self.device)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), self.device)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context current, and then puts back the thread's own."""
        before = ctypes.c_void_p()
        self.call("cuCtxGetCurrent", ctypes.byref(before))
        self.call("cuCtxSetCurrent", self.context)
        try:
            yield
        finally:
            self.call("cuCtxSetCurrent", before)

    def call(self, name: str, *arguments: object) -> None:
        if code := getattr(self.library, name)(*arguments):
            raise OSError(f"{name} failed with code {code}")

    def map(self, descriptor: int, size: int) -> int:
        """Maps an exported allocation for reading, and returns its address."""
        handle, address = u64(), u64()
        self.call("cuMemImportFromShareableHandle", ctypes.byref(handle), u64(descriptor), 1)
        try:
            self.call("cuMemAddressReserve", ctypes.byref(address), u64(size), *[u64(0)] * 3)
            self.call("cuMemMap", address, u64(size), u64(0), handle, u64(0))
        finally:
            self.call("cuMemRelease", handle)  # The mapping keeps it alive.
        read_only = (ctypes.c_int * 3)(1, self.device.value, 1)
        self.call("cuMemSetAccess", address, u64(size), read_only, u64(1))
        return address.value

    def unmap(self, address: int, size: int) -> None:
        self.call("cuMemUnmap", u64(address), u64(size))
        self.call("cuMemAddressFree", u64(address), u64(size))

    def finish(self) -> None:
        with self.current():
            self.call("cuCtxSynchronize")


@dataclass(frozen=True)
class Plane:
    shape: tuple[int, ...]
    scalar: int
    is_bottom_first: bool
    address: int
    is_boolean: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape) * struct.calcsize(SCALARS[self.scalar])

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        # PyTorch refuses memory that is marked read-only. The exporter's work is done: no stream.
        data = (self.address, False)
        typestr = "|b1" if self.is_boolean else TYPES[self.scalar]
        return {"shape": self.shape, "typestr": typestr, "data": data, "version": 3}


@dataclass(frozen=True)
class Frame(Plane):
    """Its first plane, and the rest. Without a layout that is "data": rows, columns, channels."""

    sequence: int
    time_ns: int  # As time.monotonic_ns() counts.
    gl_format: int
    planes: dict[str, Plane]
    metadata: bytes


def read_parts(parts: bytes, address: int) -> tuple[dict[str, Plane], bytes]:
    """The planes and metadata that follow a frame's first 64 bytes, if any do."""
    count, metadata_bytes = struct.unpack_from("<II", parts.ljust(8, b"\0"))
    end = 8 + count * PLANE_BYTES
    if parts and (count > 16 or metadata_bytes > 4096 or len(parts) != end + metadata_bytes):
        raise ProtocolError("a frame's planes or metadata are malformed")
    planes, offset = {}, 0
    for name, scalar, order, rank, flags, *shape in struct.iter_unpack("<64s4I8Q", parts[8:end]):
        if not 0 < scalar < len(SCALARS) or rank > 8:
            raise ProtocolError("a plane is malformed")
        is_boolean = scalar == U8 and bool(flags & BOOLEAN)
        plane = Plane(tuple(shape[:rank]), scalar, order == 1, address + offset, is_boolean)
        planes[name.split(b"\0")[0].decode(errors="replace")] = plane
        offset += -(-plane.size // 256) * 256
    return planes, parts[end:]


def receive(source: socket.socket) -> tuple[bytes, int | None]:
    """One message, empty once the exporter is gone, and its descriptor."""
    message, descriptors, _, _ = socket.recv_fds(source, MAX_PACKET_BYTES + 1, 1)
    for extra in descriptors[1:]:
        os.close(extra)
    return message, descriptors[0] if descriptors else None


def socket_path(address: str) -> str:
    if address.startswith(("/", "./", "../")):
        return address
    letters = [f"%{ord(it):02X}" if it in "/\\%\x7f" or it < " " else it for it in address]
    if address.startswith("."):
        letters[0] = "%2E"
    name = "".join(letters)
    if len(name.encode()) > 64:
        while len("".join(letters).encode()) > 47:
            letters.pop()
        digest = 0xCBF29CE484222325
        for byte in address.encode():
            digest = (digest ^ byte) * 0x100000001B3 % 2**64
        name = f"{''.join(letters)}~{digest:016x}"
    return f"/tmp/cuda-gl-interop-{os.geteuid()}/{name}"


def connect(path: str, timeout: float) -> socket.socket:
    deadline = time.monotonic() + timeout
    while True:
        control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        control.settimeout(timeout)
        try:
            control.connect(path)
            return control
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            control.close()
            if time.monotonic() > deadline:
                raise TimeoutError(f"nothing listens at {path}") from None
            time.sleep(0.01)


class Reader:
    """Iterates over frames until the exporter is gone. `address` is a name, or a path: /x, ./x."""

    def __init__(self, address: str, device: int = 0, timeout: float = 10) -> None:
        self.cuda = Cuda(device)
        self.memories: dict[int, tuple[int, int]] = {}
        self.held: int | None = None
        self.control = connect(socket_path(address), timeout)
        hello = struct.pack("<I4sII8x16s24x", HELLO, MAGIC, 1, VERSION, self.cuda.uuid.raw)
        self.control.send(hello)
        welcome, descriptor = receive(self.control)
        if len(welcome) < 24 or welcome[:8] != struct.pack("<I4s", WELCOME, MAGIC):
            raise ProtocolError("the exporter did not answer the greeting")
        version, status, self.scalar, self.element_bytes = struct.unpack_from("<4I", welcome, 8)
        if version != VERSION:
            raise ProtocolError(f"the exporter speaks version {version} of the protocol")
        if status or descriptor is None or self.scalar >= len(SCALARS):
            raise ProtocolError(f"the exporter refused us: {REFUSALS.get(status, 'a bad welcome')}")
        self.frames = socket.socket(fileno=descriptor)
        self.frames.setblocking(True)

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        if self.frames.fileno() < 0:
            raise StopIteration
        self.release()
        message, descriptor = receive(self.frames)
        if not message:
            raise StopIteration
        try:
            with self.cuda.current():
                self.held, frame = self.accept(message, descriptor)
        finally:
            if descriptor is not None:
                os.close(descriptor)
        return frame

    def accept(self, message: bytes, descriptor: int | None) -> tuple[int, Frame]:
        if len(message) < MESSAGE_BYTES or message[:4] != struct.pack("<I", FRAME):
            raise ProtocolError("the exporter sent something other than a frame")
        fields = struct.unpack_from("<4xIQQQIIII16s", message)
        slot, sequence, time_ns, memory_bytes, width, height, gl_format, order, kept = fields
        for known in list(self.memories):
            if not int.from_bytes(kept, "little") >> known & 1 or (known == slot and memory_bytes):
                self.cuda.unmap(*self.memories.pop(known))
        if memory_bytes and descriptor is not None and slot < 128:
            self.memories[slot] = (self.cuda.map(descriptor, memory_bytes), memory_bytes)
        address, size = self.memories.get(slot, (0, 0))
        planes, metadata = read_parts(message[MESSAGE_BYTES:], address)
        if not planes:
            is_half = gl_format in HALF_FLOAT_FORMATS and self.scalar in (0, U16)
            scalar = F16 if is_half else self.scalar
            channels = max(self.element_bytes, 1) // struct.calcsize(SCALARS[scalar])
            planes["data"] = Plane((height, width, channels), scalar, order == 1, address, False)
        if not all(0 < it.size <= address + size - it.address for it in planes.values()):
            raise ProtocolError("a frame does not fit its memory")
        one = next(iter(planes.values()))
        first = (one.shape, one.scalar, one.is_bottom_first, one.address, one.is_boolean)
        return slot, Frame(*first, sequence, time_ns, gl_format, planes, metadata)

    def release(self) -> None:
        """Gives the last frame back before the next one is asked for."""
        slot, self.held = self.held, None
        if slot is None:
            return
        self.cuda.finish()  # The exporter may overwrite the frame from here on.
        with contextlib.suppress(ConnectionError):  # What it sent before it went can still be read.
            self.control.send(struct.pack("<II56x", RELEASE, slot), socket.MSG_NOSIGNAL)

    def to_host(self, frame: Plane) -> memoryview[Any]:
        """A copy of a frame's or a plane's scalars, for programs with no tensor library."""
        code: Any = "?" if frame.is_boolean else SCALARS[frame.scalar]
        data = ctypes.create_string_buffer(frame.size)
        with self.cuda.current():
            self.cuda.call("cuMemcpyDtoHAsync_v2", data, u64(frame.address), u64(len(data)), None)
        self.cuda.finish()
        if frame.scalar == F16:  # A memoryview knows half floats only from Python 3.12 on.
            return memoryview(array.array("f", struct.unpack(f"{frame.size // 2}e", data.raw)))
        return memoryview(data.raw).cast(code)

    def close(self) -> None:
        """Ends every frame, and every tensor made from one. It can be called again."""
        with self.control, self.frames:  # The exporter hears of it even if CUDA has failed.
            self.cuda.finish()
            self.held = None
            with self.cuda.current():
                while self.memories:
                    self.cuda.unmap(*self.memories.popitem()[1])

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def describe(reader: Reader, plane: Plane, library: ModuleType | None) -> str:
    """Its shape, its sum, and its last pixel or scalar."""
    last = plane.shape[-1] if len(plane.shape) > 2 else 1
    if not library:
        scalars = reader.to_host(plane)
        return f"{plane.shape}, sum {sum(scalars)}, last {scalars[-last:].tolist()}"
    is_torch = library.__name__ == "torch"
    tensor = library.as_tensor(plane, device="cuda") if is_torch else library.asarray(plane)
    assert (tensor.data_ptr() if is_torch else tensor.data.ptr) == plane.address
    return f"{plane.shape}, sum {tensor.sum().item()}, last {tensor.reshape(-1)[-last:].tolist()}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints each frame's shape, sum and last pixel.")
    parser.add_argument("address", help="the export's name, or its socket's path")
    parser.add_argument("--library", choices=["torch", "cupy", "none"], default="torch")
    options = parser.parse_args()
    library = None if options.library == "none" else importlib.import_module(options.library)
    with Reader(options.address) as reader:
        for frame in reader:
            print(f"frame {frame.sequence}: {describe(reader, frame, library)}", flush=True)
            for name, plane in list(frame.planes.items())[1:]:
                print(f"  {name}: {describe(reader, plane, library)}", flush=True)
            if frame.metadata:
                print(f"  metadata: {frame.metadata!r}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ProtocolError) as error:
        sys.exit(f"error: {error}")
