"""Reads an IpcExport's frames as PyTorch or CuPy tensors, with no copy.

It needs only the standard library and the NVIDIA driver, and follows docs/protocol.md.

    with Reader("camera") as reader:
        for frame in reader:
            pixels = torch.as_tensor(frame, device="cuda")  # or cupy.asarray(frame)

A frame, and every tensor made from it, is read-only and lasts until the next one is asked for.
Clone what you keep.
"""

from __future__ import annotations

import argparse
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
from typing import Any

MAGIC, VERSION, MESSAGE_BYTES = b"CGLI", 1, 64
HELLO, WELCOME, FRAME, RELEASE = 1, 2, 3, 4
REFUSALS = {
    1: "it speaks another version of the protocol",
    2: "it is on another GPU",
    3: "it does not let this user in",
    4: "it has too many readers",
}
# By scalar code, as `struct` and the array interface spell them. Code 0 is read as bytes.
SCALARS = ["B", "B", "b", "H", "h", "I", "i", "Q", "q", "f", "d"]
TYPES = ["|u1", "|u1", "|i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8"]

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
        self.call("cuCtxSetCurrent", self.context)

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
        self.call("cuCtxSetCurrent", self.context)
        self.call("cuCtxSynchronize")


@dataclass(frozen=True)
class Frame:
    sequence: int
    time_ns: int  # As time.monotonic_ns() counts.
    shape: tuple[int, int, int]  # Rows, columns, channels.
    scalar: int
    gl_format: int
    is_bottom_first: bool
    address: int

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        # PyTorch refuses memory that is marked read-only. The exporter's work is done: no stream.
        data = (self.address, False)
        return {"shape": self.shape, "typestr": TYPES[self.scalar], "data": data, "version": 3}


def receive(source: socket.socket) -> tuple[bytes, int | None]:
    """One message, empty once the exporter is gone, and its descriptor."""
    message, descriptors, _, _ = socket.recv_fds(source, MESSAGE_BYTES + 1, 1)
    for extra in descriptors[1:]:
        os.close(extra)
    return message, descriptors[0] if descriptors else None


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
    """Iterates over frames until the exporter is gone. `address` is a name, or a path with a /."""

    def __init__(self, address: str, device: int = 0, timeout: float = 10) -> None:
        self.cuda = Cuda(device)
        self.memories: dict[int, tuple[int, int]] = {}
        self.held: int | None = None
        path = address if "/" in address else f"/tmp/cuda-gl-interop-{os.geteuid()}/{address}"
        self.control = connect(path, timeout)
        self.control.send(struct.pack("<I4sI12x16s24x", HELLO, MAGIC, VERSION, self.cuda.uuid.raw))
        welcome, descriptor = receive(self.control)
        if len(welcome) < 24 or welcome[:8] != struct.pack("<I4s", WELCOME, MAGIC):
            raise ProtocolError("the exporter did not answer the greeting")
        status, self.scalar, self.element_bytes = struct.unpack_from("<III", welcome, 12)
        if status or descriptor is None or self.scalar >= len(SCALARS):
            raise ProtocolError(f"the exporter refused us: {REFUSALS.get(status, 'a bad welcome')}")
        self.frames = socket.socket(fileno=descriptor)
        self.frames.setblocking(True)

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        self.release()
        message, descriptor = receive(self.frames)
        if not message:
            raise StopIteration
        try:
            self.held, frame = self.accept(message, descriptor)
        finally:
            if descriptor is not None:
                os.close(descriptor)
        return frame

    def accept(self, message: bytes, descriptor: int | None) -> tuple[int, Frame]:
        if len(message) != MESSAGE_BYTES or message[:4] != struct.pack("<I", FRAME):
            raise ProtocolError("the exporter sent something other than a frame")
        fields = struct.unpack("<4xIQQQIIII16s", message)
        slot, sequence, time_ns, memory_bytes, width, height, gl_format, order, kept = fields
        for known in list(self.memories):
            if not int.from_bytes(kept, "little") >> known & 1 or (known == slot and memory_bytes):
                self.cuda.unmap(*self.memories.pop(known))
        if memory_bytes and descriptor is not None and slot < 128:
            self.memories[slot] = (self.cuda.map(descriptor, memory_bytes), memory_bytes)
        address, size = self.memories.get(slot, (0, 0))
        if not 0 < width * height * self.element_bytes <= size:
            raise ProtocolError("a frame does not fit its memory")
        shape = (height, width, self.element_bytes // struct.calcsize(SCALARS[self.scalar]))
        return slot, Frame(sequence, time_ns, shape, self.scalar, gl_format, order == 1, address)

    def release(self) -> None:
        """Gives the last frame back before the next one is asked for."""
        slot, self.held = self.held, None
        if slot is None:
            return
        self.cuda.finish()  # The exporter may overwrite the frame from here on.
        with contextlib.suppress(ConnectionError):  # What it sent before it went can still be read.
            self.control.send(struct.pack("<II56x", RELEASE, slot), socket.MSG_NOSIGNAL)

    def to_host(self, frame: Frame) -> memoryview[Any]:
        """A copy of the frame's scalars, for programs with no tensor library."""
        code: Any = SCALARS[frame.scalar]
        data = ctypes.create_string_buffer(math.prod(frame.shape) * struct.calcsize(code))
        self.cuda.call("cuMemcpyDtoHAsync_v2", data, u64(frame.address), u64(len(data)), None)
        self.cuda.finish()
        return memoryview(data.raw).cast(code)

    def close(self) -> None:
        self.cuda.finish()
        while self.memories:
            self.cuda.unmap(*self.memories.popitem()[1])
        self.frames.close()
        self.control.close()

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints each frame's shape, sum and last pixel.")
    parser.add_argument("address", help="the export's name, or its socket's path")
    parser.add_argument("--library", choices=["torch", "cupy", "none"], default="torch")
    options = parser.parse_args()
    library: Any = options.library != "none" and importlib.import_module(options.library)
    with Reader(options.address) as reader:
        for frame in reader:
            if not library:
                scalars = reader.to_host(frame)
                total, last = sum(scalars), scalars[-frame.shape[2] :].tolist()
            else:
                is_torch = options.library == "torch"
                tensor = (
                    library.as_tensor(frame, device="cuda") if is_torch else library.asarray(frame)
                )
                assert (tensor.data_ptr() if is_torch else tensor.data.ptr) == frame.address
                total, last = tensor.sum().item(), tensor[-1, -1].tolist()
            print(f"frame {frame.sequence}: {frame.shape}, sum {total}, last {last}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ProtocolError) as error:
        sys.exit(f"error: {error}")
