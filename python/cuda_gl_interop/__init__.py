"""Any CUDA tensor to OpenGL and back, between threads and processes, and a window in one line.

    import cuda_gl_interop as cgl

    cgl.show(tensor)
    cgl.Interop().adopt_image(texture).write(tensor)

Tensors come in through DLPack, the CUDA array interface or NumPy, and go out through the first
two. One that comes in may be on any GPU, or on the host. A `dtype` is a name such as "float16", or
NumPy's, PyTorch's or JAX's object for it.

Each call acts as if it ran on the tensor library's current stream, or on `stream=`: after what is
queued there, and before what follows. A call with no tensor to go by uses PyTorch's current stream,
or else CuPy's, or else the legacy default stream. Inside `torch.compile` it breaks the graph.

Waiting calls release the GIL, take a `timeout` in seconds, and hear Ctrl-C. The garbage collector
may run on any thread, and the interpreter may exit at any time.
"""

from ._buffer import Buffer
from ._channel import CudaReceiver, CudaSender, GlFrame, GlReceiver, GlSender
from ._errors import (
    Cancelled,
    Disconnected,
    Error,
    HostCopyWarning,
    TimeoutError,
    Unavailable,
    UsageError,
    WrongThread,
)
from ._frames import Frame
from ._interop import Interop
from ._ipc import Export, Import
from ._native import Tensor, Video, empty_cache, names
from ._options import Projection
from ._pictures import Image, Picture, RenderTarget
from ._show import show
from ._shown import Shown

__all__ = [
    "Buffer",
    "Cancelled",
    "CudaReceiver",
    "CudaSender",
    "Disconnected",
    "Error",
    "Export",
    "Frame",
    "GlFrame",
    "GlReceiver",
    "GlSender",
    "HostCopyWarning",
    "Image",
    "Import",
    "Interop",
    "Picture",
    "Projection",
    "RenderTarget",
    "Shown",
    "Tensor",
    "TimeoutError",
    "Unavailable",
    "UsageError",
    "Video",
    "WrongThread",
    "empty_cache",
    "names",
    "show",
]
