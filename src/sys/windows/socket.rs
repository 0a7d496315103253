//! Connections that carry some bytes, and perhaps one handle, in each packet. Only `wait` blocks.
//!
//! A packet is one message on a named pipe. Its first four bytes are 0, or the value of a handle
//! that the sender has already copied into the receiver's process. So the handle outlives the
//! sender, and whoever takes the packet out of the pipe must own or close it. A sender that
//! is killed between the copy and the message leaves that one handle open.
#![allow(unsafe_code)]

use std::os::windows::io::FromRawHandle;
use std::sync::{Arc, Weak};

use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_MORE_DATA, ERROR_NO_DATA, ERROR_NOT_ENOUGH_QUOTA,
    ERROR_PIPE_NOT_CONNECTED,
};
use windows_sys::Win32::Security::Cryptography::{
    BCRYPT_USE_SYSTEM_PREFERRED_RNG, BCryptGenRandom,
};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

use super::descriptor::Descriptor;
pub(crate) use super::events::wait;
use super::events::{Readiness, Source};
use super::os_error::failed;
pub(crate) use super::os_error::io_failed;
use super::pipe::Pipe;
use super::process::Process;
use crate::error::ipc::IpcError;
use crate::error::{Error, Result};

pub(crate) const DISCONNECTED: Error = Error::Disconnected { panicked: false };

/// What each of our pipes' names starts with. Hexadecimal digits follow.
pub(super) const PIPE_PREFIX: &str = r"\\.\pipe\cuda-gl-interop-";
const HEADER: usize = size_of::<u32>();
/// More than the protocol's longest packet, with its header.
const MAX_MESSAGE: usize = 8 << 10;

/// Whether a send failed for want of room in the pipe.
pub(crate) fn is_shortage(error: &Error) -> bool {
    matches!(error, Error::Ipc(IpcError::Os { errno, .. }) if *errno as u32 == ERROR_NOT_ENOUGH_QUOTA)
}

/// The performance counter, which all processes share.
pub(crate) fn monotonic_ns() -> u64 {
    let mut ticks = 0;
    let mut frequency = 1;
    // SAFETY: plain queries, which cannot fail.
    unsafe {
        QueryPerformanceCounter(&mut ticks);
        QueryPerformanceFrequency(&mut frequency);
    }
    (ticks as u128 * 1_000_000_000 / frequency as u128) as u64
}

pub(crate) fn fill_at_random(bytes: &mut [u8]) -> Result<()> {
    let flags = BCRYPT_USE_SYSTEM_PREFERRED_RNG;
    let any = std::ptr::null_mut();
    // SAFETY: no more than the slice's length is written.
    match unsafe { BCryptGenRandom(any, bytes.as_mut_ptr(), bytes.len() as u32, flags) } {
        0 => Ok(()),
        status => Err(failed("BCryptGenRandom", status as u32)),
    }
}

/// Nobody can guess it, and so nobody can have made that pipe first.
pub(super) fn new_pipe_name() -> Result<String> {
    let mut bytes = [0; 16];
    fill_at_random(&mut bytes)?;
    Ok(format!("{PIPE_PREFIX}{:032x}", u128::from_ne_bytes(bytes)))
}

fn pipe_failed(call: &'static str) -> impl Fn(u32) -> Error {
    move |code| match code {
        ERROR_BROKEN_PIPE | ERROR_NO_DATA | ERROR_PIPE_NOT_CONNECTED => DISCONNECTED,
        ERROR_MORE_DATA => IpcError::Protocol("a message is too long").into(),
        code => failed(call, code),
    }
}

#[derive(Debug)]
enum Role {
    /// Sends to that process, and receives from it.
    Duplex(Arc<Process>),
    /// The reading end of a one-way connection, in the process that the handles were given to.
    Reading,
    /// The sender's copy of that end.
    ReadingFor(Arc<Process>),
    /// Keeps such a copy, to take back the handles that its reader leaves unread when `control` closes.
    Writing { reader: Arc<Process>, unread: Box<Socket>, control: Arc<Pipe> },
}

#[derive(Debug)]
pub(crate) struct Socket {
    pipe: Arc<Pipe>,
    role: Role,
}

impl Socket {
    /// The peer says which handles are ours to close, so it must be of this user.
    pub(super) fn new(pipe: Pipe, peer: Process) -> Result<Self> {
        if !peer.is_of_this_user().map_err(io_failed("OpenProcessToken"))? {
            return Err(IpcError::Denied.into());
        }
        Ok(Self { pipe: Arc::new(pipe), role: Role::Duplex(Arc::new(peer)) })
    }

    /// The reading end that a peer sent.
    pub(crate) fn adopt(socket: Descriptor) -> Result<Self> {
        Ok(Self { pipe: Arc::new(Pipe::new(socket)?), role: Role::Reading })
    }

    /// The writing end and the reading end of a connection that works one way, towards this one's peer.
    pub(crate) fn pipe(&self) -> Result<(Self, Self)> {
        let reader = self.receiver()?;
        let name = new_pipe_name()?;
        let writing = Arc::new(Pipe::create(&name)?);
        let reading = Arc::new(Pipe::new(Pipe::open(&name).map_err(io_failed("opening a pipe"))?)?);
        let reading = || Self { pipe: reading.clone(), role: Role::ReadingFor(reader.clone()) };
        let role = Role::Writing {
            reader: reader.clone(),
            unread: Box::new(reading()),
            control: self.pipe.clone(),
        };
        Ok((Self { pipe: writing, role }, reading()))
    }

    /// For sending it to a peer.
    pub(crate) fn descriptor(&self) -> &Descriptor {
        self.pipe.handle()
    }

    fn receiver(&self) -> Result<&Arc<Process>> {
        match &self.role {
            Role::Duplex(process) | Role::Writing { reader: process, .. } => Ok(process),
            Role::Reading | Role::ReadingFor(_) => {
                Err(Error::Internal("a reading end cannot send"))
            }
        }
    }

    /// A full socket is an error that [`is_shortage`] knows.
    pub(crate) fn send_packet(&self, bytes: &[u8], descriptor: Option<&Descriptor>) -> Result<()> {
        let receiver = self.receiver()?;
        let mut room = [0; MAX_MESSAGE];
        let message = room.get_mut(..HEADER + bytes.len());
        let message = message.ok_or(Error::Internal("a packet is too long"))?;
        let given = match descriptor.map(|descriptor| receiver.give(descriptor)).transpose() {
            Ok(given) => given,
            Err(_) if self.is_hung_up() => return Err(DISCONNECTED),
            Err(error) => return Err(io_failed("DuplicateHandle")(error)),
        };
        message[..HEADER].copy_from_slice(&given.unwrap_or(0).to_le_bytes());
        message[HEADER..].copy_from_slice(bytes);
        let error = match self.pipe.write(message) {
            Ok(true) => return Ok(()),
            Ok(false) => failed("WriteFile", ERROR_NOT_ENOUGH_QUOTA),
            Err(code) => pipe_failed("WriteFile")(code),
        };
        if let Some(given) = given {
            // SAFETY: the message that names it was not sent.
            unsafe { receiver.take_back(given) };
        }
        Err(error)
    }

    /// The next packet, if one is there, cut to the length of `bytes`. Its handle goes to
    /// `descriptor`, or else is closed.
    pub(crate) fn recv_packet<'a>(
        &self,
        bytes: &'a mut [u8],
        descriptor: Option<&mut Option<Descriptor>>,
    ) -> Result<Option<&'a [u8]>> {
        let mut room = [0; MAX_MESSAGE];
        let Some(len) = self.pipe.read(&mut room).map_err(pipe_failed("ReadFile"))? else {
            return Ok(None);
        };
        let Some((&header, packet)) = room[..len].split_first_chunk() else {
            return Err(IpcError::Protocol("a message has no header").into());
        };
        match (u32::from_le_bytes(header), &self.role) {
            (0, _) => {}
            // SAFETY: this was the only message that names it.
            (given, Role::ReadingFor(reader)) => unsafe { reader.take_back(given) },
            (given, _) => {
                // SAFETY: the peer made this handle for us. Being of this user, it could as well
                // close any of our handles itself.
                let handle = unsafe { Descriptor::from_raw_handle(given as _) };
                if let Some(place) = descriptor {
                    *place = Some(handle);
                }
            }
        }
        let len = packet.len().min(bytes.len());
        bytes[..len].copy_from_slice(&packet[..len]);
        Ok(Some(&bytes[..len]))
    }

    pub(crate) fn is_hung_up(&self) -> bool {
        match &self.role {
            // Our own copy keeps the reading end open.
            Role::Writing { control, .. } => control.is_hung_up(),
            _ => self.pipe.is_hung_up(),
        }
    }

    /// Closes the handles of the unread packets, each of which may hold GPU memory.
    fn discard_unread(&self) {
        // Bounded, so that a peer that keeps sending cannot keep the caller here.
        for _ in 0..4096 {
            if !matches!(self.recv_packet(&mut [], None), Ok(Some(_))) {
                return;
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        match &self.role {
            Role::Duplex(_) | Role::Reading => self.discard_unread(),
            Role::Writing { unread, .. } if self.is_hung_up() => unread.discard_unread(),
            // A reader that is still there goes on reading.
            Role::Writing { .. } | Role::ReadingFor(_) => {}
        }
    }
}

impl Source for Socket {
    fn readiness(&self) -> Weak<dyn Readiness> {
        self.pipe.readiness()
    }
}
