//! The protocol's messages on a socket.

use std::os::fd::{BorrowedFd, OwnedFd};

use super::parts::{self, MAX_PACKET_BYTES};
use super::wire::{Frame, MESSAGE_BYTES, Message, Writer};
use crate::Result;
use crate::layout::frame::Plane;
use crate::sys::socket::Socket;

/// One byte more than a message, so that a longer one shows.
const ROOM: usize = MESSAGE_BYTES + 1;

impl Socket {
    pub(super) fn send(&self, message: Message, descriptor: Option<BorrowedFd<'_>>) -> Result<()> {
        self.send_packet(&message.encode(), descriptor)
    }

    pub(super) fn send_frame(
        &self,
        frame: Frame,
        (planes, metadata): (&[Plane], &[u8]),
        descriptor: Option<BorrowedFd<'_>>,
    ) -> Result<()> {
        if planes.is_empty() && metadata.is_empty() {
            return self.send(Message::Frame(frame), descriptor);
        }
        let mut out = Writer::<MAX_PACKET_BYTES>::new();
        parts::encode(out.bytes(&Message::Frame(frame).encode()), planes, metadata);
        self.send_packet(out.written(), descriptor)
    }

    /// The next message, if one is there, without any parts that follow it.
    pub(super) fn recv_head(&self) -> Result<Option<Message>> {
        Ok(self.recv_packet(&mut [0; MESSAGE_BYTES], None)?.map(Message::decode).transpose()?)
    }

    /// The next message, if one is there, and the descriptor that came with it.
    pub(super) fn recv_with_descriptor(&self) -> Result<Option<(Message, Option<OwnedFd>)>> {
        let (mut bytes, mut descriptor) = ([0; ROOM], None);
        let packet = self.recv_packet(&mut bytes, Some(&mut descriptor))?;
        Ok(packet.map(Message::decode).transpose()?.map(|message| (message, descriptor)))
    }

    /// The next message, if one is there. The kernel drops any descriptors.
    pub(super) fn recv(&self) -> Result<Option<Message>> {
        Ok(self.recv_packet(&mut [0; ROOM], None)?.map(Message::decode).transpose()?)
    }
}
