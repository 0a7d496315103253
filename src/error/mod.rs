//! The crate's one error type. `code` names the driver's raw codes, `cause` turns one into a reason
//! and a next step, `ipc` has the errors between processes, and `nvrtc` takes in the compiler's.

mod cause;
mod code;
#[cfg(ipc)]
pub(crate) mod ipc;
mod nvrtc;

pub use cause::{Cause, Diagnosis};
pub use code::CudaCode;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. After any error the objects involved still work, or drop cleanly.
///
/// The caller's mistakes come first; they are found before the driver is called, and
/// [`is_mistake`](Self::is_mistake) tells them from the rest.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No GL context is current on this thread.
    #[error("{}. {}", Cause::NoGlContext, Cause::NoGlContext.advice())]
    NoGlContext,

    /// A GL context is current, but not the one that the object belongs to.
    #[error("{}. {}", Cause::WrongGlContext, Cause::WrongGlContext.advice())]
    WrongGlContext,

    /// A stream, or memory, belongs to another CUDA context than the object.
    #[error(
        "the stream or the memory belongs to another CUDA context. Make it from the object's own, such as `interop.cuda()`, or borrow the memory as a `ForeignSlice`."
    )]
    WrongCudaContext,

    /// A length, width or height of 0.
    #[error("the size is 0, which CUDA cannot register. Ask for at least one element.")]
    ZeroSize,

    /// A size in bytes does not fit the address space.
    #[error("the size in bytes overflows. Ask for fewer elements.")]
    SizeOverflow,

    /// A size or count is above a limit of the driver or of this crate.
    #[error("{what} is {requested}, above the limit of {limit}. Ask for less.")]
    #[non_exhaustive]
    TooLarge {
        /// What was asked for.
        what: &'static str,
        /// How much.
        requested: u64,
        /// The most that is allowed.
        limit: u64,
    },

    /// An argument is out of range, or does not fit the others.
    #[error("invalid `{argument}`: {problem}.")]
    #[non_exhaustive]
    InvalidArgument {
        /// The argument's name.
        argument: &'static str,
        /// What is wrong with it.
        problem: String,
    },

    /// The GL object is registered already.
    #[error(
        "GL object {name} is registered already. Keep that registration, and map it each frame; or, if GL gave the object new storage, drop it first."
    )]
    #[non_exhaustive]
    AlreadyRegistered {
        /// The object's GL name.
        name: u32,
    },

    /// GL deleted the object, or gave it other storage, after it was registered.
    #[error(
        "GL object {name} was registered as {registered} but is now {found}. Drop the registration and register it again."
    )]
    #[non_exhaustive]
    StorageChanged {
        /// The object's GL name.
        name: u32,
        /// What it was.
        registered: String,
        /// What it is.
        found: String,
    },

    /// The object is bound, so GL may still use it.
    #[error(
        "GL object {name} is still bound to {binding}. Unbind it before mapping it. If a GL wrapper such as glium or moderngl bound it, use `Interop::builder().allow_bound(true)` instead."
    )]
    #[non_exhaustive]
    StillBound {
        /// The object's GL name.
        name: u32,
        /// The binding point, such as `GL_ARRAY_BUFFER`.
        binding: &'static str,
    },

    /// An [`OwnedGuard`](crate::OwnedGuard) has the object.
    #[error("GL object {name} is still mapped for CUDA. Unmap or drop its guard first.")]
    #[non_exhaustive]
    StillMapped {
        /// The object's GL name.
        name: u32,
    },

    /// The buffer is mapped into host memory by GL.
    #[error("GL buffer {name} is mapped by GL. Call glUnmapBuffer first.")]
    #[non_exhaustive]
    MappedByGl {
        /// The buffer's GL name.
        name: u32,
    },

    /// A writable mapping was asked of a read-only registration.
    #[error(
        "the object is registered READ_ONLY. Use `map_read`, or register it without that flag."
    )]
    ReadOnly,

    /// A read-only mapping was asked of a registration that discards its contents.
    #[error(
        "the object is registered WRITE_DISCARD, so CUDA cannot read what GL put there. Register it without that flag."
    )]
    WriteOnly,

    /// The format cannot be used this way.
    #[error("{format} cannot be used here. {advice}")]
    #[non_exhaustive]
    UnsupportedFormat {
        /// The format, by its GL name.
        format: String,
        /// The way round.
        advice: String,
    },

    /// The NVIDIA driver could not be loaded.
    #[error("{} ({detail}). {}", Cause::NoDriver, Cause::NoDriver.advice())]
    #[non_exhaustive]
    NoDriver {
        /// What the loader said.
        detail: String,
    },

    /// Interop cannot work on this machine or context; the diagnosis says why.
    #[error("CUDA-GL interop is unavailable: {0}")]
    Unavailable(Box<Diagnosis>),

    /// The GL context, or the platform, lacks something that the call needs.
    #[error("{0}.")]
    Unsupported(String),

    /// Memory is exhausted.
    #[error("{call} failed with code {code}: memory is low. {}", Cause::LowMemory.advice())]
    #[non_exhaustive]
    OutOfMemory {
        /// The CUDA or GL call that failed.
        call: &'static str,
        /// Its raw code.
        code: u32,
    },

    /// A CUDA call failed.
    #[error("{call} failed with {code}. {}", Cause::of_code(*code).unwrap_or(Cause::Unknown).advice_after(*code))]
    #[non_exhaustive]
    Cuda {
        /// The call.
        call: &'static str,
        /// Its raw code.
        code: CudaCode,
    },

    /// A GL call failed.
    #[error("{call} failed with GL error {code:#06x}. A GL debug context will say more.")]
    #[non_exhaustive]
    Gl {
        /// The call.
        call: &'static str,
        /// What `glGetError` said.
        code: u32,
    },

    /// The other end of a channel, or the other process, is gone, and nothing more will come.
    #[error("the other end {}", if *panicked { "panicked" } else { "is gone" })]
    #[non_exhaustive]
    Disconnected {
        /// Whether it was dropped by a panic. Never set for another process.
        panicked: bool,
    },

    /// Two processes could not meet, or stopped talking.
    #[cfg(ipc)]
    #[error(transparent)]
    Ipc(#[from] ipc::IpcError),

    /// A wait ran out of time. Nothing was lost, and the call can be made again.
    #[error("the wait timed out")]
    TimedOut,

    /// The GL end of a channel cancelled or restarted the job. Load the new job, and go on.
    #[error("the job was cancelled; load the new one and go on")]
    Cancelled,

    /// An earlier `drop` failed. The call that returned this did nothing, and can be made again.
    #[error("an earlier drop failed, and this call can be repeated: {0}")]
    Deferred(Box<Error>),

    /// The process has no file descriptors left. The call can be made again once it has some.
    #[error("{call} failed with code {code}: {}. {}", Cause::LowDescriptors, Cause::LowDescriptors.advice())]
    #[non_exhaustive]
    OutOfDescriptors {
        /// The CUDA, GL or system call that failed.
        call: &'static str,
        /// Its raw code.
        code: u32,
    },

    /// An invariant of this crate is broken.
    #[error("internal error: {0}. This is a bug in cuda-gl-interop; please report it.")]
    Internal(&'static str),

    /// NVRTC could not compile a kernel. `?` makes this from cudarc's errors.
    #[error("NVRTC failed with {code} ({name}){}{log}", if log.is_empty() { "." } else { ":\n" })]
    #[non_exhaustive]
    Nvrtc {
        /// The raw `nvrtcResult`.
        code: u32,
        /// Its name, such as `NVRTC_ERROR_COMPILATION`.
        name: String,
        /// What the compiler printed. It is empty if the compiler did not run.
        log: String,
    },
}

impl Error {
    /// Why interop cannot work, if that is what this error is about.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::NoGlContext => Some(Cause::NoGlContext),
            Self::WrongGlContext => Some(Cause::WrongGlContext),
            Self::NoDriver { .. } => Some(Cause::NoDriver),
            Self::OutOfMemory { .. } => Some(Cause::LowMemory),
            Self::OutOfDescriptors { .. } => Some(Cause::LowDescriptors),
            Self::Unavailable(diagnosis) => Some(diagnosis.cause),
            Self::Cuda { code, .. } => Cause::of_code(*code),
            Self::Deferred(error) => Self::cause(error),
            _ => None,
        }
    }

    /// The driver call or system call that failed, if one did.
    pub fn call(&self) -> Option<&'static str> {
        match self {
            Self::OutOfMemory { call, .. }
            | Self::OutOfDescriptors { call, .. }
            | Self::Cuda { call, .. }
            | Self::Gl { call, .. } => Some(call),
            #[cfg(ipc)]
            Self::Ipc(ipc::IpcError::Os { call, .. } | ipc::IpcError::BadPath { call, .. }) => {
                Some(call)
            }
            Self::Nvrtc { .. } => Some("NVRTC"),
            Self::Unavailable(diagnosis) => diagnosis.call,
            Self::Deferred(error) => error.call(),
            _ => None,
        }
    }

    /// The raw code of the failed [`call`](Self::call).
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::OutOfMemory { code, .. }
            | Self::OutOfDescriptors { code, .. }
            | Self::Nvrtc { code, .. }
            | Self::Gl { code, .. } => Some(*code),
            Self::Cuda { code, .. } => Some(code.0),
            #[cfg(ipc)]
            Self::Ipc(ipc::IpcError::Os { errno, .. } | ipc::IpcError::BadPath { errno, .. }) => {
                Some(*errno as u32)
            }
            Self::Unavailable(diagnosis) => diagnosis.code.map(|code| code.0),
            Self::Deferred(error) => error.code(),
            _ => None,
        }
    }

    /// Whether the calling code is at fault, rather than the machine, the driver or a peer.
    pub fn is_mistake(&self) -> bool {
        match self {
            Self::NoGlContext
            | Self::WrongGlContext
            | Self::WrongCudaContext
            | Self::ZeroSize
            | Self::SizeOverflow
            | Self::TooLarge { .. }
            | Self::InvalidArgument { .. }
            | Self::AlreadyRegistered { .. }
            | Self::StorageChanged { .. }
            | Self::StillBound { .. }
            | Self::StillMapped { .. }
            | Self::MappedByGl { .. }
            | Self::ReadOnly
            | Self::WriteOnly
            | Self::UnsupportedFormat { .. } => true,
            // NVRTC gives these two for a bad option and for bad source.
            Self::Nvrtc { code: 5 | 6, .. } => true,
            Self::Deferred(error) => error.is_mistake(),
            _ => false,
        }
    }

    pub(crate) fn stops_every_route(&self) -> bool {
        Self::cause(self).is_some_and(Cause::stops_every_route)
    }

    pub(crate) fn breaks_context(&self) -> bool {
        Self::cause(self) == Some(Cause::BrokenContext)
    }

    pub(crate) fn invalid(argument: &'static str, problem: impl Into<String>) -> Self {
        Self::InvalidArgument { argument, problem: problem.into() }
    }

    pub(crate) fn cuda(call: &'static str, code: CudaCode) -> Self {
        match code {
            CudaCode::OUT_OF_MEMORY => Self::OutOfMemory { call, code: code.0 },
            CudaCode::STUB_LIBRARY => {
                Self::NoDriver { detail: "the library found is the CUDA toolkit's stub".into() }
            }
            _ => Self::Cuda { call, code },
        }
    }

    pub(crate) fn check_limit(what: &'static str, requested: u64, limit: u64) -> Result<()> {
        if requested > limit { Err(Self::TooLarge { what, requested, limit }) } else { Ok(()) }
    }
}

/// The variant and then the message, so that `unwrap` and a failing `main` show what to match on
/// and what to do.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        macro_rules! variant {
            ($($(#[$condition:meta])? $name:ident)*) => {
                match self { $($(#[$condition])? Self::$name { .. } => stringify!($name),)* }
            };
        }
        let variant = variant! {
            NoGlContext WrongGlContext WrongCudaContext ZeroSize SizeOverflow TooLarge
            InvalidArgument AlreadyRegistered StorageChanged StillBound StillMapped MappedByGl ReadOnly
            WriteOnly UnsupportedFormat NoDriver Unavailable Unsupported OutOfMemory Cuda Gl
            Disconnected TimedOut Cancelled Deferred OutOfDescriptors Internal Nvrtc
            #[cfg(ipc)] Ipc
        };
        write!(f, "{variant}: {self}")
    }
}

impl From<Diagnosis> for Error {
    fn from(diagnosis: Diagnosis) -> Self {
        Self::Unavailable(Box::new(diagnosis))
    }
}

/// Lets `?` work on cudarc's calls in a function that returns this crate's [`Result`].
impl From<cudarc::driver::DriverError> for Error {
    fn from(error: cudarc::driver::DriverError) -> Self {
        Self::cuda("a cudarc call", CudaCode(error.0 as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_has_its_name_its_cause_and_its_own_advice() {
        for (code, name, cause, advice) in [
            (46, "DEVICE_UNAVAILABLE", Some(Cause::DeviceUnavailable), "compute mode"),
            (221, "JIT_COMPILER_NOT_FOUND", Some(Cause::MissingPtxCompiler), "ptxjitcompiler"),
            (802, "SYSTEM_NOT_READY", Some(Cause::SystemNotReady), "fabricmanager"),
            (803, "SYSTEM_DRIVER_MISMATCH", Some(Cause::DriverMismatch), "reboot"),
            (804, "COMPAT_NOT_SUPPORTED_ON_DEVICE", Some(Cause::DriverMismatch), "cuda-compat"),
            (500, "NOT_FOUND", None, "spelling"),
            (900, "STREAM_CAPTURE_UNSUPPORTED", None, "graph"),
            (901, "STREAM_CAPTURE_INVALIDATED", None, "graph"),
            (906, "STREAM_CAPTURE_IMPLICIT", None, "graph"),
            (226, "CONTAINED", Some(Cause::BrokenContext), "hardware"),
            (700, "ILLEGAL_ADDRESS", Some(Cause::BrokenContext), "compute-sanitizer"),
            (702, "LAUNCH_TIMEOUT", Some(Cause::BrokenContext), "time limit"),
            (721, "TENSOR_MEMORY_LEAK", Some(Cause::BrokenContext), "tensor memory"),
            (810, "MPS_CLIENT_TERMINATED", Some(Cause::BrokenContext), "MPS server"),
            (911, "EXTERNAL_DEVICE", Some(Cause::BrokenContext), "outside CUDA"),
        ] {
            let error = Error::cuda("cuInit", CudaCode(code));
            let text = error.to_string();
            assert_eq!(error.cause(), cause, "{text}");
            assert!(text.contains(&format!("{code} (CUDA_ERROR_{name})")), "{text}");
            assert!(text.contains(advice), "{text}");
            assert_eq!(text.contains("kernel fault"), code == 700, "{text}");
            assert_eq!(text.contains("restart"), cause == Some(Cause::BrokenContext), "{text}");
        }
    }

    #[test]
    fn a_shortage_of_descriptors_is_not_blamed_on_memory() {
        let error = Error::OutOfDescriptors { call: "cuMemCreate", code: 2 };
        assert_eq!(
            (error.cause(), error.call(), error.code(), error.is_mistake()),
            (Some(Cause::LowDescriptors), Some("cuMemCreate"), Some(2), false)
        );
        assert!(error.to_string().contains("ulimit -n") && !error.to_string().contains("memory"));
    }

    #[test]
    fn a_broken_invariant_is_ours_and_asks_for_a_report() {
        let error = Error::Internal("a slot has no storage");
        assert!(!error.is_mistake() && error.cause().is_none());
        assert!(
            ["no storage", "bug", "report"].iter().all(|word| error.to_string().contains(word))
        );
    }

    #[test]
    fn another_context_may_be_the_memorys() {
        assert!(Error::WrongCudaContext.to_string().contains("memory"));
    }

    #[test]
    fn debug_shows_the_variant_and_then_the_message() {
        assert_eq!(format!("{:?}", Error::TimedOut), "TimedOut: the wait timed out");
        let error = Error::invalid("width", "it is odd");
        assert_eq!(format!("{error:?}"), format!("InvalidArgument: {error}"));
    }
}
