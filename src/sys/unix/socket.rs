//! Unix sockets that carry some bytes, and perhaps one descriptor, in each packet. Only `wait` blocks.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::rand::{GetRandomFlags, getrandom};

use super::fork::CloseOnFork;
use crate::error::ipc::IpcError;
use crate::{Error, Result};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
pub(crate) const DISCONNECTED: Error = Error::Disconnected { panicked: false };

pub(crate) fn failed(call: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| IpcError::Os { call, errno: errno.raw_os_error() }.into()
}

pub(crate) fn io_failed(call: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| failed(call)(Errno::from_io_error(&error).unwrap_or(Errno::INVAL))
}

/// Whether a send failed for want of room in the kernel. It counts the descriptors that are in
/// flight against the sender's limit, until their receiver reads them.
pub(crate) fn is_shortage(error: &Error) -> bool {
    let shortages =
        [Errno::TOOMANYREFS, Errno::NOBUFS, Errno::NOMEM, Errno::AGAIN].map(Errno::raw_os_error);
    matches!(error, Error::Ipc(IpcError::Os { errno, .. }) if shortages.contains(errno))
}

pub(crate) fn monotonic_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub(crate) fn fill_at_random(bytes: &mut [u8]) -> Result<()> {
    // Up to 256 bytes come whole.
    getrandom(bytes, GetRandomFlags::empty()).map_err(failed("getrandom"))?;
    Ok(())
}

/// Sleeps until something is readable, or for `timeout`. It may return sooner, so look again.
pub(crate) fn wait<const N: usize>(sources: [&dyn AsFd; N], timeout: Duration) -> Result<()> {
    let mut descriptors = sources.map(|one| PollFd::from_borrowed_fd(one.as_fd(), PollFlags::IN));
    match poll(&mut descriptors, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(errno) => Err(failed("poll")(errno)),
    }
}

fn unconnected(kind: SocketType) -> Result<Socket> {
    let socket = CloseOnFork::open_one(|| net::socket_with(AddressFamily::UNIX, kind, FLAGS, None));
    socket.map(Socket).map_err(failed("socket"))
}

fn address(path: &Path) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new(path).map_err(failed("sockaddr_un"))
}

/// Whether a live process listens there.
pub(crate) fn is_served(path: &Path) -> Result<bool> {
    // The wrong type of socket finds out without taking a place in the listener's queue.
    let connected = match net::connect(unconnected(SocketType::DGRAM)?, &address(path)?) {
        // Some sandboxes say this of a live listener too.
        Err(Errno::CONNREFUSED) => {
            net::connect(unconnected(SocketType::SEQPACKET)?, &address(path)?)
        }
        other => other,
    };
    Ok(!matches!(connected, Err(Errno::NOENT | Errno::CONNREFUSED)))
}

#[derive(Debug)]
pub(crate) struct Socket(CloseOnFork);

impl Socket {
    /// A socket that a peer sent.
    pub(crate) fn adopt(socket: OwnedFd) -> Result<Self> {
        CloseOnFork::open_one(|| Ok(socket)).map(Self)
    }

    /// A socket that has its path, and is not listening yet.
    pub(crate) fn bind(path: &Path) -> Result<Self> {
        let socket = unconnected(SocketType::SEQPACKET)?;
        match net::bind(&socket, &address(path)?) {
            Ok(()) => Ok(socket),
            Err(Errno::ADDRINUSE) => Err(IpcError::NameInUse { path: path.into() }.into()),
            Err(errno) => Err(failed("bind")(errno)),
        }
    }

    pub(crate) fn listen(&self, backlog: usize) -> Result<()> {
        net::listen(self, backlog as i32).map_err(failed("listen"))
    }

    /// The next connection, if one is waiting.
    pub(crate) fn accept(&self) -> Result<Option<Self>> {
        match CloseOnFork::open_one(|| net::accept_with(self, FLAGS)) {
            Err(Errno::AGAIN) => Ok(None),
            accepted => accepted.map(|peer| Some(Self(peer))).map_err(failed("accept")),
        }
    }

    /// `None` if nothing takes the connection at present.
    pub(crate) fn connect(path: &Path) -> Result<Option<Self>> {
        let socket = unconnected(SocketType::SEQPACKET)?;
        match net::connect(&socket, &address(path)?) {
            Ok(()) => Ok(Some(socket)),
            Err(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN) => Ok(None),
            Err(Errno::ACCESS) => Err(IpcError::Denied.into()),
            Err(errno) => Err(failed("connect")(errno)),
        }
    }

    /// The writing end and the reading end of a connection that works one way, towards this one's peer.
    pub(crate) fn pipe(&self) -> Result<(Self, Self)> {
        let pair = || net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None);
        let pair = CloseOnFork::open(|| pair().map(Into::into));
        let [writing, reading] = pair.map_err(failed("socketpair"))?.map(Self);
        net::shutdown(&writing, Shutdown::Read).map_err(failed("shutdown"))?;
        // The usual room is too little for a whole ring of the longest messages.
        let _or_they_are_sent_later = net::sockopt::set_socket_send_buffer_size(&writing, 1 << 20);
        Ok((writing, reading))
    }

    /// For sending it to a peer.
    pub(crate) fn descriptor(&self) -> &OwnedFd {
        &self.0
    }

    /// The user at the other end.
    pub(crate) fn peer_uid(&self) -> Option<u32> {
        // rustix has this, but cannot hold the process id of 0 that a peer in another container has.
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
        let mut size = size_of::<libc::ucred>() as libc::socklen_t;
        let fd = self.as_fd().as_raw_fd();
        let value = (&raw mut peer).cast();
        // SAFETY: `size` is that of `peer`.
        let result =
            unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut size) };
        (result == 0).then_some(peer.uid)
    }

    /// A full socket is an error that [`is_shortage`] knows.
    pub(crate) fn send_packet(&self, bytes: &[u8], descriptor: Option<&OwnedFd>) -> Result<()> {
        let descriptor = descriptor.map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        match net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, flags) {
            Ok(_) => Ok(()),
            Err(Errno::PIPE | Errno::CONNRESET) => Err(DISCONNECTED),
            Err(errno) => Err(failed("sendmsg")(errno)),
        }
    }

    /// The next packet, if one is there, cut to the length of `bytes`. Its first descriptor goes to
    /// `descriptor`, and all others are closed.
    pub(crate) fn recv_packet<'a>(
        &self,
        bytes: &'a mut [u8],
        descriptor: Option<&mut Option<OwnedFd>>,
    ) -> Result<Option<&'a [u8]>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let room = if descriptor.is_some() { space.len() } else { 0 };
        let mut control = RecvAncillaryBuffer::new(&mut space[..room]);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let mut receive = || net::recvmsg(self, &mut [IoSliceMut::new(bytes)], &mut control, flags);
        // A reset is reported once, ahead of the packets that were sent before it.
        let received = receive()
            .or_else(|errno| if errno == Errno::CONNRESET { receive() } else { Err(errno) });
        if let Some(first) = descriptor {
            for part in control.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = part {
                    descriptors.for_each(|one| _ = first.get_or_insert(one));
                }
            }
        }
        match received.map(|received| received.bytes) {
            Ok(0) | Err(Errno::CONNRESET) => Err(DISCONNECTED),
            Ok(len) => Ok(Some(&bytes[..len.min(bytes.len())])),
            Err(Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(errno) => Err(failed("recvmsg")(errno)),
        }
    }

    pub(crate) fn is_hung_up(&self) -> bool {
        let mut descriptor = [PollFd::new(self, PollFlags::RDHUP)];
        poll(&mut descriptor, Some(&Timespec::default())) == Ok(1)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
