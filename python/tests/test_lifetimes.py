"""What nobody can reach is freed, and a call that has nothing to do starts nothing."""

import os

import pytest
from libraries import run

CELL = """
    import ctypes, gc, threading
    from libraries import Driver
    driver, notebook, uses = Driver(), {}, []

    def cell():
        notebook["interop"] = cgl.Interop.headless(route=sys.argv[1])
        notebook["target"] = notebook["interop"].create_render_target(1024, 1024)
        notebook["target"].color.read().tobytes()

    def use():
        free = ctypes.c_size_t()
        driver.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
        with open("/proc/self/statm") as pages:
            resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return np.array([len(os.listdir("/proc/self/fd")), -free.value >> 20, resident >> 20])

    for _ in range(14):
        if sys.argv[2] == "threads":
            thread = threading.Thread(target=lambda: (cell(), cell()))
            thread.start()
            thread.join()
            while os.path.exists(f"/proc/self/task/{thread.native_id}"):
                os.sched_yield()
        else:
            cell()
        cgl.empty_cache()
        uses.append(use())
    print(*uses[-1] - uses[3])
"""


@pytest.mark.linux
@pytest.mark.parametrize(
    ("route", "where"),
    [
        ("shared", "here"),
        ("mapped", "threads"),
        pytest.param("shared", "threads", marks=pytest.mark.simulated),
        pytest.param("host-copy", "here", marks=pytest.mark.simulated),
    ],
)
def test_a_notebook_cell_that_is_run_again_takes_no_more(route, where):
    done = run(CELL, route, where, cwd=os.path.dirname(__file__))
    assert (done.returncode, done.stderr) == (0, "")
    descriptors, gpu_mebibytes, host_mebibytes = map(int, done.stdout.split())
    # Ten more targets would be 80 MiB.
    assert descriptors <= 0 and gpu_mebibytes < 16 and host_mebibytes < 40


@pytest.mark.linux
def test_calls_with_nothing_to_do_load_no_driver_and_leave_a_fork_usable():
    done = run("""
        cgl.empty_cache()
        cgl.names()
        with open("/proc/self/maps") as maps:
            print("libcuda" in maps.read(), flush=True)
        if os.fork() == 0:
            print(cgl.Interop.headless().create_buffer(1).read().item(), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert done.stdout == "False\n0\n", done.stderr
