//! The bytes that open an `IpcBuffer`.

use std::fmt;
use std::path::PathBuf;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned, transmute};

use super::identity::{Identity, IdentityBytes};
use super::wire::{Preamble, Secret, TICKET_VERSION, checked_size};
use crate::error::ipc::IpcError;
use crate::sys::endpoint::path_from_bytes;
use crate::{Error, Result};

/// The longest path that a ticket has room for.
pub(super) const MAX_PATH: usize = 107;

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct TicketBytes {
    preamble: Preamble,
    identity: IdentityBytes,
    buffer_bytes: U64,
    secret: Secret,
    path: [u8; MAX_PATH],
    instance: [u8; 16],
    reserved: [u8; 13],
}

/// Opens an [`IpcBuffer`](super::IpcBuffer), once. Send its bytes over any transport.
#[derive(Clone, PartialEq, Eq)]
pub struct Ticket {
    pub(super) identity: Identity,
    pub(super) bytes: usize,
    pub(super) secret: Secret,
    pub(super) path: PathBuf,
}

impl Ticket {
    /// The size of a ticket.
    pub const BYTES: usize = 192;

    /// The ticket as bytes.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let given = self.path.as_os_str().as_encoded_bytes();
        let mut path = [0; MAX_PATH];
        path[..given.len()].copy_from_slice(given);
        transmute!(TicketBytes {
            preamble: Preamble::new(TICKET_VERSION),
            identity: self.identity.encode(),
            buffer_bytes: U64::new(self.bytes as u64),
            secret: self.secret,
            path,
            instance: self.identity.instance,
            reserved: [0; 13],
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(|error| match error {
            IpcError::Protocol(problem) => {
                Error::invalid("bytes", format!("no ticket, as {problem}"))
            }
            error => error.into(),
        })
    }

    fn decode(all: &[u8]) -> Result<Self, IpcError> {
        Preamble::check(all, TICKET_VERSION)?;
        let fields = TicketBytes::read_from_bytes(all)
            .map_err(|_| IpcError::Protocol("it does not have 192 bytes"))?;
        let identity = Identity::decode(&fields.identity, fields.instance);
        let bytes = checked_size(fields.buffer_bytes)?;
        let unpadded = fields.path.split(|&byte| byte == 0).next().unwrap_or_default();
        let path = path_from_bytes(unpadded);
        if bytes == 0 || bytes.checked_rem(identity.element.bytes) != Some(0) {
            Err(IpcError::Protocol("its size is no whole number of elements"))
        } else if !path.is_absolute() {
            Err(IpcError::Protocol("it has no absolute path"))
        } else {
            Ok(Self { identity, bytes, secret: fields.secret, path })
        }
    }
}

/// Leaves the secret out.
impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket")
            .field("bytes", &self.bytes)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
