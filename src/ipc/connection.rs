//! The protocol's messages on a socket.

use super::parts::{self, MAX_PACKET_BYTES};
use super::wire::{Frame, MESSAGE_BYTES, Message};
use crate::Result;
use crate::layout::frame::Plane;
use crate::sys::platform::descriptor::Descriptor;
use crate::sys::socket::Socket;

/// One byte more than a message, so that a longer one shows.
const ROOM: usize = MESSAGE_BYTES + 1;

impl Socket {
    pub(super) fn send(&self, message: Message, descriptor: Option<&Descriptor>) -> Result<()> {
        self.send_packet(&message.encode(), descriptor)
    }

    pub(super) fn send_frame(
        &self,
        frame: Frame,
        planes: &[Plane],
        metadata: &[u8],
        descriptor: Option<&Descriptor>,
    ) -> Result<()> {
        if planes.is_empty() && metadata.is_empty() {
            return self.send(Message::Frame(frame), descriptor);
        }
        let mut packet = [0; MAX_PACKET_BYTES];
        packet[..MESSAGE_BYTES].copy_from_slice(&Message::Frame(frame).encode());
        let parts_bytes = parts::encode(&mut packet[MESSAGE_BYTES..], planes, metadata);
        self.send_packet(&packet[..MESSAGE_BYTES + parts_bytes], descriptor)
    }

    /// The next message, if one is there, without any parts that follow it.
    pub(super) fn recv_head(&self) -> Result<Option<Message>> {
        Ok(self.recv_packet(&mut [0; MESSAGE_BYTES], None)?.map(Message::decode).transpose()?)
    }

    /// The next message, if one is there, and the descriptor that came with it.
    pub(super) fn recv_with_descriptor(&self) -> Result<Option<(Message, Option<Descriptor>)>> {
        let mut bytes = [0; ROOM];
        let mut descriptor = None;
        let packet = self.recv_packet(&mut bytes, Some(&mut descriptor))?;
        Ok(packet.map(Message::decode).transpose()?.map(|message| (message, descriptor)))
    }

    /// The next message, if one is there. Any descriptor is closed.
    pub(super) fn recv(&self) -> Result<Option<Message>> {
        Ok(self.recv_packet(&mut [0; ROOM], None)?.map(Message::decode).transpose()?)
    }
}
