"""A malformed argument of an export, an import or a channel is an error of the package."""

import cuda_gl_interop as cgl
import numpy as np
import pytest
from test_processes import pair

ONE = np.ones((1, 1), "uint8")
PLANES = {"data": ((1, 1), "uint8")}


def check_refused(cases):
    for call, cause in cases:
        with pytest.raises(cgl.UsageError, match=cause):
            call()


def test_between_processes(place):
    export, frames = pair(place, wait=1)
    check_refused(
        [
            (lambda: cgl.Export(3), "`name`"),
            (lambda: cgl.Import(None), "`name`"),
            (lambda: cgl.Import(place, device="cuda:0"), "`device`"),
            (lambda: cgl.Export(place, slots=-1), "`slots`"),
            (lambda: cgl.Export(place, policy=None), "policy"),
            (lambda: export.publish(ONE, "pose"), "encode it"),
            (lambda: export.publish({0: ONE}), "must be text"),
            (lambda: export.wait_for_readers("2"), "`count`"),
            (lambda: frames.recv("1"), "give seconds"),
        ]
    )
    assert export.publish(ONE, bottom_first=np.True_) == 1
    assert frames.recv(np.float32(10), copy=1)["data"].bottom_first


def test_between_threads(gl):
    interop, framebuffer = cgl.Interop(), gl.simple_framebuffer((1, 1))
    (worker, _receiver), (sender, _reader) = interop.cuda_to_gl(PLANES), interop.gl_to_cuda(PLANES)
    check_refused(
        [
            (lambda: interop.cuda_to_gl((1, 1)), "give a dict"),
            (lambda: interop.cuda_to_gl({"data": (1, 1, 4)}), "shape, dtype"),
            (lambda: interop.gl_to_cuda(PLANES, slots=-1), "`slots`"),
            (lambda: worker.publish(ONE, "pose"), "encode it"),
            (lambda: worker.publish({0: ONE}), "must be text"),
            (lambda: sender.publish(framebuffer, 0), "give a dict"),
            (lambda: sender.publish(framebuffer, {"data": -1}), "`data` is -1"),
        ]
    )
