"""Without --gpu the tests run on the test driver, where tensor libraries have only the CPU."""

import importlib
import importlib.util
import os
import shutil
import sys

import cuda_gl_interop as cgl
import moderngl
import pytest
from libraries import GPU_LIBRARIES, LIBRARIES, STANDALONE, Driver

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="also test PyTorch, CuPy and JAX")
    parser.addoption("--soak", action="store_true", help="also run the long tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU")
    config.addinivalue_line("markers", "simulated: needs the test driver")
    config.addinivalue_line("markers", "display: needs an X display")
    config.addinivalue_line(
        "markers", "needs(module): with --gpu, is left out where that is missing"
    )
    config.addinivalue_line("markers", "program(name): the same for a program")
    config.addinivalue_line("markers", "linux: needs a fork, a signal, /proc, X or EGL")
    config.addinivalue_line("markers", "windows: needs Windows")
    config.addinivalue_line("markers", "soak: is long, and needs the GPU to itself")


def pytest_collection_modifyitems(config, items):
    available = {
        "gpu": config.getoption("gpu"),
        "simulated": not config.getoption("gpu"),
        "display": os.environ.get("DISPLAY") or sys.platform == "win32",
        "soak": config.getoption("soak"),
        "linux": sys.platform == "linux",
        "windows": sys.platform == "win32",
    }

    def can_run(item):
        modules = [name for marker in item.iter_markers("needs") for name in marker.args]
        programs = [name for marker in item.iter_markers("program") for name in marker.args]
        found = [*map(importlib.util.find_spec, modules), *map(shutil.which, programs)]
        if config.getoption("gpu") and not all(found):
            return False
        if sys.platform == "win32" and not (all(found) and runs_under_wine(item)):
            return False
        return all(available.get(marker.name, True) for marker in item.iter_markers())

    config.hook.pytest_deselected(items=[it for it in items if not can_run(it)])
    items[:] = filter(can_run, items)


def runs_under_wine(item):
    """Windows has no Shared route, and PyTorch is not installed there."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    is_shared = any(isinstance(it, str) and it == "shared" for it in parameters)
    return not is_shared and "torch" not in item.fixturenames


def on_gpu(names):
    return [pytest.param(name, marks=pytest.mark.gpu) for name in names]


@pytest.fixture(scope="session", params=[*LIBRARIES, *on_gpu(GPU_LIBRARIES)])
def library(request):
    return (LIBRARIES | GPU_LIBRARIES)[request.param]()


@pytest.fixture(scope="session")
def context():
    return moderngl.create_context(**STANDALONE)


@pytest.fixture(scope="session")
def lasting_framebuffer(context):
    with context:
        return context.simple_framebuffer((1, 1))


@pytest.fixture
def gl(context, lasting_framebuffer):
    with context:
        # moderngl goes back to the framebuffer last used, which an earlier test may have deleted.
        lasting_framebuffer.use()
        yield context
        assert context.error == "GL_NO_ERROR"


@pytest.fixture(params=["shared", "mapped", "host-copy"])
def interop(request, gl):
    return cgl.Interop(route=request.param)


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def driver():
    return Driver()


@pytest.fixture
def place(tmp_path_factory):
    """A socket's path."""
    return tmp_path_factory.mktemp("s") / "socket"
