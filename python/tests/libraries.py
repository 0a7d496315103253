"""The tensor libraries behind one interface, and two stand-ins that need no GPU."""

import ctypes
import importlib
import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

on_devices = pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=[pytest.mark.simulated, pytest.mark.needs("torch")]),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)


# What moderngl needs for a context with no window.
STANDALONE = {"standalone": True}
if sys.platform == "linux":
    STANDALONE |= {"backend": "egl", "libgl": "libGL.so.1", "libegl": "libEGL.so.1"}


class WglFunctions:
    """opengl32.dll exports only GL 1.1, and the current context gives the rest."""

    def __getattr__(self, name):
        library = ctypes.CDLL("opengl32.dll")
        library.wglGetProcAddress.restype = ctypes.c_void_p
        address = library.wglGetProcAddress(name.encode())
        return ctypes.CFUNCTYPE(ctypes.c_int)(address) if address else getattr(library, name)


GL = WglFunctions() if sys.platform == "win32" else ctypes.CDLL("libGL.so.1")


def driver_library():
    is_simulated = "test-driver" in os.environ.get("LD_LIBRARY_PATH", "")
    name = "libcuda.so" if is_simulated else "libcuda.so.1"
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else name)


class Driver:
    """The CUDA driver, real or not, with the primary context current."""

    def __init__(self, device=0):
        self.library = driver_library()
        self.context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), device)
        self.call("cuCtxSetCurrent", self.context)

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    def new_stream(self):
        stream = ctypes.c_void_p()
        self.call("cuStreamCreate", ctypes.byref(stream), 1)
        return stream

    def allocate(self, size):
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        return address.value

    def page_locked(self, size):
        """A zeroed NumPy array of bytes that the GPU can reach."""
        address = ctypes.c_void_p()
        self.call("cuMemHostAlloc", ctypes.byref(address), ctypes.c_size_t(size), 2)
        array = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address.value))
        array[:] = 0
        return array

    def fill(self, address, value, size, stream):
        size = ctypes.c_size_t(size)
        self.call("cuMemsetD8Async", ctypes.c_uint64(address), value, size, stream)

    def copy(self, name, target, source, size, stream):
        """`name` is DtoD, DtoH or HtoD."""
        places = ctypes.c_uint64(target), ctypes.c_uint64(source)
        self.call(f"cuMemcpy{name}Async_v2", *places, ctypes.c_size_t(size), stream)

    def download(self, address, size):
        array = np.empty(size, "uint8")
        self.call("cuCtxSynchronize")
        self.copy("DtoH", array.ctypes.data, address, size, None)
        self.call("cuCtxSynchronize")
        return array

    def delay(self, stream):
        """Keeps a stream busy for some milliseconds. The test driver's streams are late anyway."""
        if not hasattr(self.library, "testdriver_calls"):
            torch = importlib.import_module("torch")
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.value)):
                torch.cuda._sleep(40_000_000)

    def count(self, name):
        """How often the test driver has been called by that name."""
        return self.library.testdriver_calls(name.encode())


class Interface:
    """Memory that is described by the CUDA array interface alone."""

    def __init__(self, address, shape, typestr="|u1", stream=None, **more):
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": typestr,
            "stream": stream and stream.value,
        } | more


class DeviceArray:
    """Has only the CUDA array interface. Its upload is still queued, on a stream of its own."""

    def __init__(self, driver, stream, array, axes):
        self.host, address = np.ascontiguousarray(array), ctypes.c_uint64()
        size = ctypes.c_size_t(self.host.nbytes)
        driver.call("cuMemAlloc_v2", ctypes.byref(address), size)
        source = ctypes.c_void_p(self.host.ctypes.data)
        driver.call("cuMemcpyHtoDAsync_v2", address, source, size, stream)
        view = self.host.transpose(axes or range(array.ndim))
        self.__cuda_array_interface__ = view.__array_interface__ | {
            "data": (address.value, False),
            "stream": stream.value,
        }


class Wrapped:
    """A tensor of the package, as another library's that keeps it alive."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class Numpy:
    is_writable = True

    def crop(self, tensor, width):
        return tensor[:, :width]

    def download(self, tensor):
        """Of the library's own tensor."""
        return self.to_host(tensor)

    def tensor(self, array, axes=None):
        """`array` as the library's own. With `axes` it is a transposed view, if it has any."""
        return array.transpose(axes or range(array.ndim))

    def take(self, tensor):
        return np.asarray(tensor)

    def to_host(self, tensor):
        return np.asarray(tensor)


class ArrayInterface(Numpy):
    def __init__(self):
        self.driver = Driver()
        self.stream = self.driver.new_stream()

    def tensor(self, array, axes=None):
        return DeviceArray(self.driver, self.stream, array, axes)

    def take(self, tensor):
        return tensor

    def crop(self, tensor, width):
        interface = tensor.__cuda_array_interface__
        interface |= {"shape": (len(tensor.host), width), "strides": tensor.host.strides}
        return tensor

    def download(self, tensor):
        data = self.driver.download(tensor.__cuda_array_interface__["data"][0], tensor.host.nbytes)
        return data.view(tensor.host.dtype).reshape(tensor.host.shape)


class Torch(Numpy):
    def __init__(self):
        self.torch = importlib.import_module("torch")

    def tensor(self, array, axes=None):
        tensor = self.torch.from_numpy(np.ascontiguousarray(array)).cuda()
        return tensor.permute(axes) if axes else tensor

    def take(self, tensor):
        return self.torch.from_dlpack(tensor)

    def to_host(self, tensor):
        return tensor.cpu().numpy()


class Cupy(Numpy):
    def __init__(self):
        self.cupy = importlib.import_module("cupy")

    def tensor(self, array, axes=None):
        return self.cupy.asarray(array).transpose(axes or tuple(range(array.ndim)))

    def take(self, tensor):
        return self.cupy.from_dlpack(tensor)

    def to_host(self, tensor):
        return tensor.get()


class Jax(Numpy):
    is_writable = False

    def __init__(self):
        self.jnp = importlib.import_module("jax.numpy")

    def tensor(self, array, axes=None):
        return self.jnp.asarray(array.transpose(axes or range(array.ndim)))

    def take(self, tensor):
        return self.jnp.from_dlpack(tensor)


LIBRARIES = {"numpy": Numpy, "array-interface": ArrayInterface}
GPU_LIBRARIES = {"torch": Torch, "cupy": Cupy, "jax": Jax}


def random(shape, dtype="uint8", seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values if np.dtype(dtype).kind == "f" else values * 128).astype(dtype)


def address_in(capsule):
    """Of the tensor in a legacy DLPack capsule."""
    get = ctypes.pythonapi.PyCapsule_GetPointer
    get.restype, get.argtypes = ctypes.POINTER(ctypes.c_uint64), [ctypes.py_object, ctypes.c_char_p]
    return get(capsule, b"dltensor")[0]


def wait_for(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def without_display():
    return {name: it for name, it in os.environ.items() if not name.endswith("DISPLAY")}


def program(code):
    """The command that runs `code` in a new interpreter."""
    start = "import sys, os, numpy as np, cuda_gl_interop as cgl\n"
    if sys.platform == "win32":
        # Windows always has a display. This lets a test take it away, as it would on Linux.
        start += "cgl._show.has_display = lambda: 'DISPLAY' in os.environ\n"
    return [sys.executable, "-c", start + textwrap.dedent(code)]


def run(code, *arguments, **options):
    return subprocess.run(
        [*program(code), *arguments], capture_output=True, text=True, timeout=120, **options
    )
