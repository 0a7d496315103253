//! Unix sockets that carry one message, and perhaps one descriptor, a packet. Only `wait` blocks.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
};

use super::IpcError;
use super::wire::{MESSAGE_BYTES, Message};
use crate::error::{Error, Result};
use crate::ring::time_left;

pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
pub(super) const GONE: Error = Error::Disconnected { panicked: false };

pub(super) fn failed(call: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| IpcError::Os { call, errno: errno.raw_os_error() }.into()
}

pub(super) fn io_failed(call: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| failed(call)(Errno::from_io_error(&error).unwrap_or(Errno::INVAL))
}

/// Sleeps until something is readable, for at most `longest`; or sooner, so look again either way.
/// Returns false, at once, if the deadline has passed.
pub(super) fn wait<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    deadline: Option<Instant>,
    longest: Duration,
) -> Result<bool> {
    let left = time_left(deadline);
    if left.is_zero() {
        return Ok(false);
    }
    let mut descriptors = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    match poll(&mut descriptors, Timespec::try_from(left.min(longest)).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(true),
        Err(errno) => Err(failed("poll")(errno)),
    }
}

pub(super) fn unconnected() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
        .map_err(failed("socket"))
}

pub(super) fn address(path: &Path) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new(path).map_err(failed("sockaddr_un"))
}

/// Whether a live process listens there.
pub(super) fn is_served(path: &Path) -> Result<bool> {
    // The wrong type of socket finds out without taking a place in the listener's queue.
    let probe = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, FLAGS, None);
    let connected = match net::connect(probe.map_err(failed("socket"))?, &address(path)?) {
        // Some sandboxes say this of a live listener too.
        Err(Errno::CONNREFUSED) => net::connect(unconnected()?, &address(path)?),
        other => other,
    };
    Ok(!matches!(connected, Err(Errno::NOENT | Errno::CONNREFUSED)))
}

#[derive(Debug)]
pub(super) struct Socket(pub OwnedFd);

/// A message, and the descriptor that came with it.
pub(super) type Packet = (Message, Option<OwnedFd>);

impl Socket {
    /// `None` if nothing takes the connection at present.
    pub(super) fn connect(path: &Path) -> Result<Option<Self>> {
        let socket = unconnected()?;
        match net::connect(&socket, &address(path)?) {
            Ok(()) => Ok(Some(Self(socket))),
            Err(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN) => Ok(None),
            Err(Errno::ACCESS) => Err(IpcError::Denied.into()),
            Err(errno) => Err(failed("connect")(errno)),
        }
    }

    /// The writing end and the reading end of a connection that works one way.
    pub(super) fn pipe() -> Result<(Self, Self)> {
        let pair = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None);
        let (writing, reading) = pair.map_err(failed("socketpair"))?;
        net::shutdown(&writing, Shutdown::Read).map_err(failed("shutdown"))?;
        Ok((Self(writing), Self(reading)))
    }

    /// The user at the other end.
    pub(super) fn peer_uid(&self) -> Option<u32> {
        // rustix has this, but cannot hold the process id of 0 that a peer in another container has.
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
        let mut size = size_of::<libc::ucred>() as libc::socklen_t;
        let (fd, value) = (self.0.as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: `size` is that of `peer`.
        let result =
            unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut size) };
        (result == 0).then_some(peer.uid)
    }

    /// The protocol keeps few messages in flight, so a full socket is an error like any other.
    pub(super) fn send(&self, message: Message, descriptor: Option<BorrowedFd<'_>>) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        match net::sendmsg(&self.0, &[IoSlice::new(&message.encode())], &mut control, flags) {
            Ok(_) => Ok(()),
            Err(Errno::PIPE | Errno::CONNRESET) => Err(GONE),
            Err(errno) => Err(failed("sendmsg")(errno)),
        }
    }

    /// The next packet, if one is there. Further descriptors in it are closed.
    pub(super) fn recv(&self) -> Result<Option<Packet>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let message = self.recv_into(&mut control);
        let mut descriptor = None;
        for part in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = part {
                descriptors.for_each(|one| _ = descriptor.get_or_insert(one));
            }
        }
        Ok(message?.map(|message| (message, descriptor)))
    }

    /// The next message, if one is there. The kernel drops any descriptors.
    pub(super) fn recv_plain(&self) -> Result<Option<Message>> {
        self.recv_into(&mut RecvAncillaryBuffer::default())
    }

    fn recv_into(&self, control: &mut RecvAncillaryBuffer<'_>) -> Result<Option<Message>> {
        // One more than a message, so that a longer one shows.
        let mut bytes = [0; MESSAGE_BYTES + 1];
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let mut receive =
            || net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], control, flags);
        // A reset is reported once, ahead of the packets that were sent before it.
        match receive()
            .or_else(|errno| if errno == Errno::CONNRESET { receive() } else { Err(errno) })
        {
            Ok(received) if received.bytes == 0 => Err(GONE),
            Ok(received) => Ok(Some(Message::decode(&bytes[..received.bytes.min(bytes.len())])?)),
            Err(Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(Errno::CONNRESET) => Err(GONE),
            Err(errno) => Err(failed("recvmsg")(errno)),
        }
    }

    /// Ends the connection now, even if a forked child has a copy of the descriptor.
    pub(super) fn hang_up(&self) {
        let _already_closed = net::shutdown(&self.0, Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
