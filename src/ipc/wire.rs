//! The messages, as bytes. `docs/protocol.md` is their specification.

use super::identity::{Identity, scalar_code, scalar_of};
use super::shape::{FrameShape, MAX_FRAME_BYTES};
use crate::error::ipc::IpcError;
use crate::frames::ring::Policy;
use crate::layout::RowOrder;
use crate::layout::frame::ElementType;

pub(super) const MAGIC: [u8; 4] = *b"CGLI";
/// Greetings and tickets always have this version, so that every release can read them.
pub(super) const FIRST_VERSION: u32 = 1;
/// This one adds planes, metadata, half floats and readers that hold more frames.
pub(super) const VERSION: u32 = 2;
pub(super) const MESSAGE_BYTES: usize = 64;
pub(super) const MAX_READERS: usize = 32;
/// The frames that any reader may hold: the one that it has, and one that its GPU is finishing.
pub(super) const USUAL_HOLD: usize = 2;
/// The number of bits in [`Frame::kept`].
pub(super) const MAX_SLOT_NUMBERS: usize = 128;

const HELLO: u32 = 1;
const WELCOME: u32 = 2;
const FRAME: u32 = 3;
const RELEASE: u32 = 4;
const TURN: u32 = 5;
const LEAVE: u32 = 6;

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

/// How an exporter serves one reader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Terms {
    pub version: u32,
    pub policy: Policy,
    /// The most frames that the reader may hold. Version 1 does not send it.
    pub hold_limit: usize,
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
    Hello { wants: Identity, secret: Secret, newest_version: u32 },
    Welcome { status: Status, has: Identity, terms: Terms },
    Frame(Frame),
    Release { slot: usize },
    Turn { memory_bytes: usize },
    // `held` is the slots that the reader will still release, a bit each.
    Leave { held: u128 },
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

    pub(super) fn written(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(super) fn preamble(&mut self, version: u32) -> &mut Self {
        self.bytes(&MAGIC).u32(version)
    }

    pub(super) fn identity(&mut self, Identity { element, gpu, .. }: Identity) -> &mut Self {
        self.u32(scalar_code(element.scalar)).u32(element.bytes as u32).bytes(&gpu)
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

    /// Returns the version, which may be up to `newest`.
    pub(super) fn preamble(&mut self, newest: u32) -> Result<u32, IpcError> {
        if self.bytes()? != MAGIC {
            return Err(IpcError::Protocol("it does not start with CGLI"));
        }
        match self.u32()? {
            theirs if (FIRST_VERSION..=newest).contains(&theirs) => Ok(theirs),
            theirs => Err(IpcError::WrongVersion { ours: newest, theirs }),
        }
    }

    pub(super) fn identity(&mut self) -> Result<Identity, IpcError> {
        let (scalar, bytes) = (scalar_of(self.u32()?), self.u32()? as usize);
        let scalar = scalar.filter(|scalar| bytes != 0 && bytes.is_multiple_of(scalar.size()));
        let element = ElementType { scalar, bytes };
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

    pub(super) fn one_of<T: Copy>(&mut self, values: &[T]) -> Result<T, IpcError> {
        let value = values.get(self.u32()? as usize);
        value.copied().ok_or(IpcError::Protocol("a field has no known value"))
    }
}

impl Message {
    pub(super) fn encode(self) -> [u8; MESSAGE_BYTES] {
        let mut out = Writer::new();
        match self {
            Self::Hello { wants, secret, newest_version } => out
                .u32(HELLO)
                .preamble(FIRST_VERSION)
                .u32(newest_version)
                .identity(wants)
                .bytes(&secret),
            Self::Welcome { status, has, terms: Terms { version, policy, hold_limit } } => {
                out.u32(WELCOME).preamble(version).u32(status as u32).identity(has);
                out.u32((policy == Policy::Every).into()).bytes(&has.instance);
                out.u32(if version == FIRST_VERSION { 0 } else { hold_limit as u32 })
            }
            Self::Frame(Frame { slot, sequence, time_ns, memory_bytes, shape, kept }) => {
                out.u32(FRAME).u32(slot as u32).u64(sequence).u64(time_ns).u64(memory_bytes as u64);
                out.u32(shape.width).u32(shape.height).u32(shape.gl_format.unwrap_or(0));
                out.u32((shape.order == RowOrder::BottomFirst).into()).bytes(&kept.to_le_bytes())
            }
            Self::Release { slot } => out.u32(RELEASE).u32(slot as u32),
            Self::Turn { memory_bytes } => out.u32(TURN).u32(0).u64(memory_bytes as u64),
            Self::Leave { held } => out.u32(LEAVE).bytes(&[0; 44]).bytes(&held.to_le_bytes()),
        };
        out.bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, IpcError> {
        use Status::{Accepted, Denied, Full, Mismatch, WrongVersion};
        let mut fields = Reader(bytes);
        let kind = fields.u32()?;
        // Before the length, which another version may change.
        let version = match kind {
            HELLO => fields.preamble(FIRST_VERSION)?,
            WELCOME => fields.preamble(VERSION)?,
            _ => FIRST_VERSION,
        };
        if bytes.len() != MESSAGE_BYTES {
            return Err(IpcError::Protocol("a message does not have 64 bytes"));
        }
        Ok(match kind {
            HELLO => {
                let newest_version = fields.u32()?;
                Self::Hello { wants: fields.identity()?, secret: fields.bytes()?, newest_version }
            }
            WELCOME => {
                let status = fields.one_of(&[Accepted, WrongVersion, Mismatch, Denied, Full])?;
                let (has, policy) =
                    (fields.identity()?, fields.one_of(&[Policy::Newest, Policy::Every])?);
                let has = Identity { instance: fields.bytes()?, ..has };
                let hold_limit = if version == FIRST_VERSION { 0 } else { fields.u32()? as usize };
                let hold_limit = hold_limit.clamp(USUAL_HOLD, MAX_SLOT_NUMBERS);
                Self::Welcome { status, has, terms: Terms { version, policy, hold_limit } }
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
            LEAVE => {
                let _reserved = fields.bytes::<44>()?;
                Self::Leave { held: u128::from_le_bytes(fields.bytes()?) }
            }
            _ => return Err(IpcError::Protocol("a message is of no known kind")),
        })
    }

    /// The elements and terms of an exporter whose answer this is, or why it cannot be used.
    pub(super) fn into_welcome(self, wants: Identity) -> Result<(ElementType, Terms), IpcError> {
        match self {
            Self::Welcome { status: Status::Accepted, has, terms } => {
                wants.accept(has).map(|()| (has.element, terms))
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

    fn samples() -> [Message; 6] {
        let element = ElementType::of::<[u8; 4]>();
        let identity = Identity { element, gpu: [7; 16], instance: [0; 16] };
        let shape =
            FrameShape::new(3, 2, RowOrder::BottomFirst).with_format::<crate::format::Rgba8>();
        [
            Message::Hello { wants: identity, secret: [9; 16], newest_version: VERSION },
            Message::Welcome {
                status: Status::Full,
                has: identity,
                terms: Terms { version: VERSION, policy: Policy::Every, hold_limit: 8 },
            },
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
            Message::Leave { held: 1 << 127 | 1 },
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
                let bytes = frame.shape.bytes(4).ok();
                assert!(bytes.is_none_or(|bytes| (1..=1 << 36).contains(&bytes)));
            }
        }
        assert!((100_000..900_000).contains(&accepted), "{accepted}");
    }
}
