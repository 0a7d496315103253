//! The messages, as bytes. `docs/protocol.md` is their specification.

use super::identity::{ElementType, Identity};
use super::shape::{FrameShape, MAX_FRAME_BYTES};
use crate::error::ipc::IpcError;
use crate::frames::ring::Policy;
use crate::layout::RowOrder;

pub(super) const MAGIC: [u8; 4] = *b"CGLI";
pub(super) const VERSION: u32 = 1;
pub(super) const MESSAGE_BYTES: usize = 64;
pub(super) const MAX_READERS: usize = 32;
/// Under `Newest`, the most frames that a reader may hold.
pub(super) const HOLD_LIMIT: usize = 2;
/// The number of bits in [`Frame::kept`].
pub(super) const MAX_SLOT_NUMBERS: usize = 128;

const HELLO: u32 = 1;
const WELCOME: u32 = 2;
const FRAME: u32 = 3;
const RELEASE: u32 = 4;
const TURN: u32 = 5;

/// All zeros for an export; an `IpcBuffer`'s is in its ticket.
pub(super) type Secret = [u8; 16];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Accepted,
    WrongVersion,
    Mismatch,
    Denied,
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Frame {
    pub slot: usize,
    pub sequence: u64,
    pub time_ns: u64,
    /// The size of the slot's new memory, whose descriptor comes along; 0 if the reader has it.
    pub memory_bytes: usize,
    pub shape: FrameShape,
    /// The slots whose memory the reader keeps, a bit each.
    pub kept: u128,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Message {
    Hello { wants: Identity, secret: Secret },
    Welcome { status: Status, has: Identity, policy: Policy },
    Frame(Frame),
    Release { slot: usize },
    Turn { memory_bytes: usize },
}

/// Writes little-endian fields one after another, into `N` bytes that start as zeros.
pub(super) struct Writer<const N: usize> {
    pub bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Writer<N> {
    pub(super) fn new() -> Self {
        Self { bytes: [0; N], len: 0 }
    }

    pub(super) fn bytes(&mut self, field: &[u8]) -> &mut Self {
        self.bytes[self.len..][..field.len()].copy_from_slice(field);
        self.len += field.len();
        self
    }

    pub(super) fn u32(&mut self, field: u32) -> &mut Self {
        self.bytes(&field.to_le_bytes())
    }

    pub(super) fn u64(&mut self, field: u64) -> &mut Self {
        self.bytes(&field.to_le_bytes())
    }

    pub(super) fn preamble(&mut self) -> &mut Self {
        self.bytes(&MAGIC).u32(VERSION)
    }

    pub(super) fn identity(&mut self, Identity { element, gpu, .. }: Identity) -> &mut Self {
        self.u32(element.scalar).u32(element.bytes).bytes(&gpu)
    }
}

/// Reads what a [`Writer`] wrote, from bytes that are not trusted.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub(super) fn bytes<const N: usize>(&mut self) -> Result<[u8; N], IpcError> {
        let (field, rest) =
            self.0.split_first_chunk().ok_or(IpcError::Protocol("it is cut off"))?;
        self.0 = rest;
        Ok(*field)
    }

    pub(super) fn u32(&mut self) -> Result<u32, IpcError> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, IpcError> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub(super) fn preamble(&mut self) -> Result<(), IpcError> {
        if self.bytes()? != MAGIC {
            return Err(IpcError::Protocol("it does not start with CGLI"));
        }
        match self.u32()? {
            VERSION => Ok(()),
            theirs => Err(IpcError::WrongVersion { ours: VERSION, theirs }),
        }
    }

    pub(super) fn identity(&mut self) -> Result<Identity, IpcError> {
        let element = ElementType { scalar: self.u32()?, bytes: self.u32()? };
        Ok(Identity { element, gpu: self.bytes()?, instance: [0; 16] })
    }

    pub(super) fn size(&mut self) -> Result<usize, IpcError> {
        let size = usize::try_from(self.u64()?).ok().filter(|&size| size as u64 <= MAX_FRAME_BYTES);
        size.ok_or(IpcError::Protocol("a size is above the limit"))
    }

    fn slot(&mut self) -> Result<usize, IpcError> {
        let slot = Some(self.u32()? as usize).filter(|&slot| slot < MAX_SLOT_NUMBERS);
        slot.ok_or(IpcError::Protocol("a slot number is above the limit"))
    }

    fn one_of<T: Copy>(&mut self, values: &[T]) -> Result<T, IpcError> {
        let value = values.get(self.u32()? as usize);
        value.copied().ok_or(IpcError::Protocol("a field has no known value"))
    }
}

impl Message {
    pub(super) fn encode(self) -> [u8; MESSAGE_BYTES] {
        let mut out = Writer::new();
        match self {
            Self::Hello { wants, secret } => {
                out.u32(HELLO).preamble().u32(0).identity(wants).bytes(&secret)
            }
            Self::Welcome { status, has, policy } => {
                out.u32(WELCOME).preamble().u32(status as u32).identity(has);
                out.u32((policy == Policy::Every).into()).bytes(&has.instance)
            }
            Self::Frame(Frame { slot, sequence, time_ns, memory_bytes, shape, kept }) => {
                out.u32(FRAME).u32(slot as u32).u64(sequence).u64(time_ns).u64(memory_bytes as u64);
                out.u32(shape.width).u32(shape.height).u32(shape.gl_format.unwrap_or(0));
                out.u32((shape.order == RowOrder::BottomFirst).into()).bytes(&kept.to_le_bytes())
            }
            Self::Release { slot } => out.u32(RELEASE).u32(slot as u32),
            Self::Turn { memory_bytes } => out.u32(TURN).u32(0).u64(memory_bytes as u64),
        };
        out.bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, IpcError> {
        use Status::{Accepted, Denied, Full, Mismatch, WrongVersion};
        let mut fields = Reader(bytes);
        let kind = fields.u32()?;
        // Before the length, which another version may change.
        if matches!(kind, HELLO | WELCOME) {
            fields.preamble()?;
        }
        if bytes.len() != MESSAGE_BYTES {
            return Err(IpcError::Protocol("a message does not have 64 bytes"));
        }
        Ok(match kind {
            HELLO => {
                let _reserved = fields.u32()?;
                Self::Hello { wants: fields.identity()?, secret: fields.bytes()? }
            }
            WELCOME => {
                let status = fields.one_of(&[Accepted, WrongVersion, Mismatch, Denied, Full])?;
                let (has, policy) =
                    (fields.identity()?, fields.one_of(&[Policy::Newest, Policy::Every])?);
                Self::Welcome { status, has: Identity { instance: fields.bytes()?, ..has }, policy }
            }
            FRAME => Self::Frame(Frame {
                slot: fields.slot()?,
                sequence: fields.u64()?,
                time_ns: fields.u64()?,
                memory_bytes: fields.size()?,
                shape: FrameShape {
                    width: fields.u32()?,
                    height: fields.u32()?,
                    gl_format: Some(fields.u32()?).filter(|&format| format != 0),
                    order: fields.one_of(&[RowOrder::TopFirst, RowOrder::BottomFirst])?,
                },
                kept: u128::from_le_bytes(fields.bytes()?),
            }),
            RELEASE => Self::Release { slot: fields.slot()? },
            TURN => {
                let _reserved = fields.u32()?;
                Self::Turn { memory_bytes: fields.size()? }
            }
            _ => return Err(IpcError::Protocol("a message is of no known kind")),
        })
    }

    /// The policy of an exporter whose answer this is, or why it cannot be used.
    pub(super) fn into_welcome(self, wants: Identity) -> Result<Policy, IpcError> {
        match self {
            Self::Welcome { status: Status::Accepted, has, policy } => {
                wants.accept(has).map(|()| policy)
            }
            Self::Welcome { status: Status::Mismatch, has, .. } => {
                wants.accept(has).and(Err(IpcError::Protocol("it refused us for no reason")))
            }
            Self::Welcome { status: Status::Denied, .. } => Err(IpcError::Denied),
            Self::Welcome { status: Status::Full, .. } => Err(IpcError::TooManyReaders),
            _ => Err(IpcError::Protocol("it did not answer the greeting")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples() -> [Message; 5] {
        let element = ElementType { scalar: 1, bytes: 4 };
        let identity = Identity { element, gpu: [7; 16], instance: [0; 16] };
        let shape =
            FrameShape::new(3, 2, RowOrder::BottomFirst).with_format::<crate::format::Rgba8>();
        [
            Message::Hello { wants: identity, secret: [9; 16] },
            Message::Welcome { status: Status::Full, has: identity, policy: Policy::Every },
            Message::Frame(Frame {
                slot: 127,
                sequence: 5,
                time_ns: 6,
                memory_bytes: 1 << 21,
                shape,
                kept: 1 << 127,
            }),
            Message::Release { slot: 2 },
            Message::Turn { memory_bytes: 1 << 21 },
        ]
    }

    /// Whatever the decoder accepts is within the limits, and means the same when sent on.
    #[test]
    fn the_decoder_survives_a_million_mutations() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(6), 0);
        for sample in samples().into_iter().cycle().take(1_000_000) {
            let mut bytes = sample.encode().to_vec();
            assert_eq!(Message::decode(&bytes), Ok(sample));
            for _ in 0..random.usize(1..6) {
                bytes[random.usize(..MESSAGE_BYTES)] =
                    [0, 1, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..6)];
            }
            if random.usize(..8) == 0 {
                bytes.resize(random.usize(..2 * MESSAGE_BYTES), random.u8(..));
            }
            let Ok(message) = Message::decode(&bytes) else { continue };
            accepted += 1;
            assert_eq!(bytes.len(), MESSAGE_BYTES);
            assert_eq!(Message::decode(&message.encode()), Ok(message));
            if let Message::Frame(frame) = message {
                assert!(frame.slot < 128 && frame.memory_bytes <= 1 << 36);
                let bytes = frame.shape.bytes::<u32>().ok();
                assert!(bytes.is_none_or(|bytes| (1..=1 << 36).contains(&bytes)));
            }
        }
        assert!((100_000..900_000).contains(&accepted), "{accepted}");
    }
}
