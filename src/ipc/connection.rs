//! The protocol's messages on a socket.

use std::os::fd::{BorrowedFd, OwnedFd};

use super::wire::{MESSAGE_BYTES, Message};
use crate::Result;
use crate::sys::socket::Socket;

/// One byte more than a message, so that a longer one shows.
const ROOM: usize = MESSAGE_BYTES + 1;

impl Socket {
    pub(super) fn send(&self, message: Message, descriptor: Option<BorrowedFd<'_>>) -> Result<()> {
        self.send_packet(&message.encode(), descriptor)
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
