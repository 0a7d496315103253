//! The messages, as bytes. `docs/protocol.md` is their specification.

use zerocopy::little_endian::{U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned, transmute};

use super::identity::{Identity, IdentityBytes};
use super::shape::{FrameShape, MAX_FRAME_BYTES};
use crate::error::ipc::IpcError;
use crate::frames::ring::Policy;
use crate::layout::{ElementType, RowOrder};

const MAGIC: [u8; 4] = *b"CGLI";
/// The version of an export's frames.
pub(super) const FRAMES_VERSION: u32 = 2;
/// The version of a ticket, and of the turns that follow it.
pub(super) const TICKET_VERSION: u32 = 1;
/// A greeting always has this version, so that any peer can read it and refuse it clearly.
const GREETING_VERSION: u32 = 1;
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

pub(super) const CUT_OFF: IpcError = IpcError::Protocol("it is cut off");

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

/// How an exporter serves its readers. A ticket's creator has no limit to tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Terms {
    pub policy: Policy,
    /// The most frames that a reader may hold.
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
    Welcome { version: u32, status: Status, has: Identity, terms: Terms },
    Frame(Frame),
    Release { slot: usize },
    Turn { memory_bytes: usize },
    // `held` is the slots that the reader will still release, a bit each.
    Leave { held: u128 },
}

/// What a greeting, its answer and a ticket have first, in every version.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct Preamble {
    magic: [u8; 4],
    version: U32,
}

impl Preamble {
    pub(super) fn new(version: u32) -> Self {
        Self { magic: MAGIC, version: version.into() }
    }

    /// Checks that `bytes` start with a preamble whose version is from 1 to `newest`.
    pub(super) fn check(bytes: &[u8], newest: u32) -> Result<(), IpcError> {
        let (preamble, _) = Self::ref_from_prefix(bytes).map_err(|_| CUT_OFF)?;
        let theirs = preamble.version.get();
        if preamble.magic != MAGIC {
            Err(IpcError::Protocol("it does not start with CGLI"))
        } else if theirs == 0 || theirs > newest {
            Err(IpcError::WrongVersion { ours: newest, theirs })
        } else {
            Ok(())
        }
    }
}

/// Every message is its kind, and then one of the bodies below.
#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct MessageBytes {
    kind: U32,
    body: [u8; MESSAGE_BYTES - 4],
}

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct HelloBytes {
    preamble: Preamble,
    newest_version: U32,
    wants: IdentityBytes,
    secret: Secret,
    reserved: [u8; 8],
}

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct WelcomeBytes {
    preamble: Preamble,
    status: U32,
    has: IdentityBytes,
    policy: U32,
    instance: [u8; 16],
    hold_limit: U32,
}

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct FrameBytes {
    slot: U32,
    sequence: U64,
    time_ns: U64,
    memory_bytes: U64,
    width: U32,
    height: U32,
    gl_format: U32,
    row_order: U32,
    kept: U128,
}

/// RELEASE, TURN and LEAVE each use one of these fields.
#[derive(Default, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct NoticeBytes {
    slot: U32,
    memory_bytes: U64,
    reserved: [u8; 32],
    held: U128,
}

pub(super) fn checked_size(field: U64) -> Result<usize, IpcError> {
    match usize::try_from(field.get()) {
        Ok(size) if field.get() <= MAX_FRAME_BYTES => Ok(size),
        _ => Err(IpcError::Protocol("a size is above the limit")),
    }
}

fn checked_slot(field: U32) -> Result<usize, IpcError> {
    match field.get() as usize {
        slot if slot < MAX_SLOT_NUMBERS => Ok(slot),
        _ => Err(IpcError::Protocol("a slot number is above the limit")),
    }
}

/// The value whose place in `values` the field gives.
pub(super) fn one_of<T: Copy>(field: U32, values: &[T]) -> Result<T, IpcError> {
    let value = values.get(field.get() as usize);
    value.copied().ok_or(IpcError::Protocol("a field has no known value"))
}

impl Frame {
    fn encode(self) -> FrameBytes {
        FrameBytes {
            slot: U32::new(self.slot as u32),
            sequence: self.sequence.into(),
            time_ns: self.time_ns.into(),
            memory_bytes: U64::new(self.memory_bytes as u64),
            width: self.shape.width.into(),
            height: self.shape.height.into(),
            gl_format: self.shape.gl_format.unwrap_or(0).into(),
            row_order: U32::new((self.shape.order == RowOrder::BottomFirst).into()),
            kept: self.kept.into(),
        }
    }

    fn decode(bytes: FrameBytes) -> Result<Self, IpcError> {
        Ok(Self {
            slot: checked_slot(bytes.slot)?,
            sequence: bytes.sequence.get(),
            time_ns: bytes.time_ns.get(),
            memory_bytes: checked_size(bytes.memory_bytes)?,
            shape: FrameShape {
                width: bytes.width.get(),
                height: bytes.height.get(),
                order: one_of(bytes.row_order, &[RowOrder::TopFirst, RowOrder::BottomFirst])?,
                gl_format: Some(bytes.gl_format.get()).filter(|&format| format != 0),
            },
            kept: bytes.kept.get(),
        })
    }
}

impl Message {
    pub(super) fn encode(self) -> [u8; MESSAGE_BYTES] {
        let mut notice = NoticeBytes::default();
        let (kind, body) = match self {
            Self::Hello { wants, secret, newest_version } => {
                let hello = HelloBytes {
                    preamble: Preamble::new(GREETING_VERSION),
                    newest_version: newest_version.into(),
                    wants: wants.encode(),
                    secret,
                    reserved: [0; 8],
                };
                (HELLO, transmute!(hello))
            }
            Self::Welcome { version, status, has, terms } => {
                let welcome = WelcomeBytes {
                    preamble: Preamble::new(version),
                    status: U32::new(status as u32),
                    has: has.encode(),
                    policy: U32::new((terms.policy == Policy::Every).into()),
                    instance: has.instance,
                    hold_limit: U32::new(terms.hold_limit as u32),
                };
                (WELCOME, transmute!(welcome))
            }
            Self::Frame(frame) => (FRAME, transmute!(frame.encode())),
            Self::Release { slot } => {
                notice.slot.set(slot as u32);
                (RELEASE, transmute!(notice))
            }
            Self::Turn { memory_bytes } => {
                notice.memory_bytes.set(memory_bytes as u64);
                (TURN, transmute!(notice))
            }
            Self::Leave { held } => {
                notice.held.set(held);
                (LEAVE, transmute!(notice))
            }
        };
        transmute!(MessageBytes { kind: kind.into(), body })
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, IpcError> {
        let (kind, rest) = U32::read_from_prefix(bytes).map_err(|_| CUT_OFF)?;
        // The version comes before the length, which another version may change.
        match kind.get() {
            HELLO => Preamble::check(rest, GREETING_VERSION)?,
            WELCOME => Preamble::check(rest, FRAMES_VERSION)?,
            _ => {}
        }
        let MessageBytes { body, .. } = MessageBytes::read_from_bytes(bytes)
            .map_err(|_| IpcError::Protocol("a message does not have 64 bytes"))?;
        let notice: NoticeBytes = transmute!(body);
        match kind.get() {
            HELLO => Ok(Self::decode_hello(transmute!(body))),
            WELCOME => Self::decode_welcome(transmute!(body)),
            FRAME => Frame::decode(transmute!(body)).map(Self::Frame),
            RELEASE => Ok(Self::Release { slot: checked_slot(notice.slot)? }),
            TURN => Ok(Self::Turn { memory_bytes: checked_size(notice.memory_bytes)? }),
            LEAVE => Ok(Self::Leave { held: notice.held.get() }),
            _ => Err(IpcError::Protocol("a message is of no known kind")),
        }
    }

    fn decode_hello(bytes: HelloBytes) -> Self {
        Self::Hello {
            wants: Identity::decode(&bytes.wants, [0; 16]),
            secret: bytes.secret,
            newest_version: bytes.newest_version.get().max(1),
        }
    }

    fn decode_welcome(bytes: WelcomeBytes) -> Result<Self, IpcError> {
        use Status::{Accepted, Denied, Full, Mismatch, WrongVersion};
        Ok(Self::Welcome {
            version: bytes.preamble.version.get(),
            status: one_of(bytes.status, &[Accepted, WrongVersion, Mismatch, Denied, Full])?,
            has: Identity::decode(&bytes.has, bytes.instance),
            terms: Terms {
                policy: one_of(bytes.policy, &[Policy::Newest, Policy::Every])?,
                hold_limit: (bytes.hold_limit.get() as usize).clamp(USUAL_HOLD, MAX_SLOT_NUMBERS),
            },
        })
    }

    /// The elements and terms of the peer whose answer this is, or why it cannot be used.
    pub(super) fn into_welcome(
        self,
        wants: Identity,
        our_version: u32,
    ) -> Result<(ElementType, Terms), IpcError> {
        let Self::Welcome { version, status, has, terms } = self else {
            return Err(IpcError::Protocol("it did not answer the greeting"));
        };
        if matches!(status, Status::Accepted | Status::Mismatch) && version == our_version {
            wants.accept(has)?;
        }
        match status {
            Status::Denied => Err(IpcError::Denied),
            _ if version != our_version => {
                Err(IpcError::WrongVersion { ours: our_version, theirs: version })
            }
            Status::Accepted => Ok((has.element, terms)),
            Status::Full => Err(IpcError::TooManyReaders),
            Status::Mismatch | Status::WrongVersion => {
                Err(IpcError::Protocol("it refused us for no reason"))
            }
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
            Message::Hello { wants: identity, secret: [9; 16], newest_version: FRAMES_VERSION },
            Message::Welcome {
                version: FRAMES_VERSION,
                status: Status::Full,
                has: identity,
                terms: Terms { policy: Policy::Every, hold_limit: 8 },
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
        let mut random = fastrand::Rng::with_seed(6);
        let mut accepted = 0;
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
                let described = frame.shape.describe(ElementType::of::<u32>()).ok();
                let bytes = described.map(|it| it.layout.byte_len());
                assert!(bytes.is_none_or(|bytes| (1..=1 << 36).contains(&bytes)));
            }
        }
        assert!((100_000..900_000).contains(&accepted), "{accepted}");
    }
}
