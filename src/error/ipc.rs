//! What can go wrong between processes.

use std::io;
use std::path::PathBuf;

/// Why two processes could not meet, or stopped talking. A peer that merely left is
/// [`Error::Disconnected`](crate::Error::Disconnected).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IpcError {
    /// A live process serves that address, or the path is some other kind of file.
    #[error("{} is in use. Choose another name, or stop the process that has it.", path.display())]
    #[non_exhaustive]
    NameInUse {
        /// The socket's path.
        path: PathBuf,
    },

    /// Nothing serves that address. A ticket opens only once, and only while its buffer lives.
    #[error("nothing listens at {}. Start the other process, or check the name.", path.display())]
    #[non_exhaustive]
    NotFound {
        /// The socket's path.
        path: PathBuf,
    },

    /// The peer, or the ticket, is of a protocol version that this crate does not speak.
    #[error(
        "the peer speaks protocol version {theirs}, and we speak {ours}. Update the older one."
    )]
    #[non_exhaustive]
    WrongVersion {
        /// This crate's version.
        ours: u32,
        /// The peer's.
        theirs: u32,
    },

    /// The peer's elements are of another type.
    #[error("the peer's elements are {theirs}, not {ours}. Use the same type on both sides.")]
    #[non_exhaustive]
    WrongElement {
        /// The type that was asked for.
        ours: String,
        /// The peer's.
        theirs: String,
    },

    /// The peer's memory is on another GPU.
    #[error("the peer is on {theirs}, not on {ours}. Make the CUDA context on the peer's GPU.")]
    #[non_exhaustive]
    WrongGpu {
        /// The UUID of this process's GPU, as `nvidia-smi -L` prints it.
        ours: String,
        /// The peer's.
        theirs: String,
    },

    /// The peer does not let this user, or this ticket, in.
    #[error(
        "the peer refused us. For another user it needs `Address::allow_user`; an `IpcBuffer` needs its ticket."
    )]
    Denied,

    /// The exporter has as many readers as it takes.
    #[error("the exporter has its 32 readers already. Try again when one has left.")]
    TooManyReaders,

    /// The peer sent something that the protocol does not allow, and was disconnected.
    #[error("the peer broke the protocol: {0}")]
    Protocol(&'static str),

    /// The directory for names is not this user's alone.
    #[error("{} is not a directory of this user with mode 0700. Remove it, or use `Address::path`.", path.display())]
    #[non_exhaustive]
    UnsafeDirectory {
        /// The directory.
        path: PathBuf,
    },

    /// No socket can be made or reached at that path, as when its directory is missing.
    #[error("{call} failed for {}: {}", path.display(), io::Error::from_raw_os_error(*errno))]
    #[non_exhaustive]
    BadPath {
        /// The socket's path.
        path: PathBuf,
        /// The system call.
        call: &'static str,
        /// Its error number.
        errno: i32,
    },

    /// A system call failed.
    #[error("{call} failed: {}", io::Error::from_raw_os_error(*errno))]
    #[non_exhaustive]
    Os {
        /// The call.
        call: &'static str,
        /// Its error number.
        errno: i32,
    },
}
