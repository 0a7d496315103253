"""The exceptions. The native module raises them by name."""

import builtins


class Error(Exception):
    """The base of this package's exceptions. Its message says what to do.

    Where interop cannot work, `cause` names the reason, such as "SoftwareGl", and `advice` is the
    next step. Where a driver call failed, `call` is its name and `code` its raw result.
    """

    def __init__(
        self,
        message: str,
        cause: str | None = None,
        advice: str | None = None,
        call: str | None = None,
        code: int | None = None,
    ) -> None:
        super().__init__(message)
        self.cause, self.advice, self.call, self.code = cause, advice, call, code


class UsageError(Error, ValueError):
    """The calling code is at fault: a shape, type or name does not fit, or an object is closed."""


class WrongType(UsageError, TypeError):
    """An argument has the wrong type, or an unknown name."""


class CannotExport(UsageError, BufferError):
    """A tensor cannot be given out as `__dlpack__` was asked to."""


class WrongThread(UsageError):
    """A GL object was called from another thread than its own, or CUDA from a forked child."""


class AlreadyRegistered(UsageError):
    """An earlier adoption has the GL object."""


class StorageChanged(UsageError):
    """GL has deleted an adopted object, or given it other storage."""


class NameInUse(Error):
    """A live export has that name already."""


class Unavailable(Error):
    """Interop cannot work here. `python -m cuda_gl_interop doctor` says more."""


class TimeoutError(Error, builtins.TimeoutError):
    """A wait ran out of time. Nothing was lost, and the call can be made again."""


class Disconnected(Error):
    """The other end of a channel, or the other process, is gone."""


class Cancelled(Error):
    """The GL end of a channel has restarted. Load the new job, and go on."""


class HostCopyWarning(RuntimeWarning):
    """GL is not on the CUDA device, so everything goes through host memory."""
