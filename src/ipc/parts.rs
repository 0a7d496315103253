//! What follows a frame's 64 bytes: its planes and its metadata.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::identity::{scalar_code, scalar_of};
use super::shape::MAX_FRAME_BYTES;
use super::wire::{CUT_OFF, MESSAGE_BYTES, checked_size, one_of};
use crate::error::ipc::IpcError;
use crate::frames::description::MAX_METADATA;
use crate::layout::frame::{FrameLayout, Plane};
use crate::layout::{RowOrder, Scalar, TensorLayout};

const PLANE_BYTES: usize = size_of::<PlaneBytes>();
const MAX_PARTS_BYTES: usize =
    size_of::<CountBytes>() + FrameLayout::MAX_PLANES * PLANE_BYTES + MAX_METADATA;
pub(super) const MAX_PACKET_BYTES: usize = MESSAGE_BYTES + MAX_PARTS_BYTES;
const ORDERS: [Option<RowOrder>; 3] = [Some(RowOrder::TopFirst), Some(RowOrder::BottomFirst), None];
/// Marks a plane of bytes as booleans. A reader that ignores the flag still gets the bytes.
const BOOLEAN: u32 = 1;

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct CountBytes {
    planes: U32,
    metadata_bytes: U32,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct PlaneBytes {
    name: [u8; FrameLayout::MAX_NAME],
    scalar: U32,
    row_order: U32,
    rank: U32,
    flags: U32,
    shape: [U64; TensorLayout::MAX_RANK],
}

impl PlaneBytes {
    fn encode(plane: &Plane) -> Self {
        let layout = plane.layout();
        let order = ORDERS.iter().take_while(|&&order| order != layout.row_order()).count();
        let mut bytes = Self::new_zeroed();
        bytes.name[..plane.name().len()].copy_from_slice(plane.name().as_bytes());
        bytes.scalar.set(scalar_code(Some(layout.scalar())));
        bytes.row_order.set(order as u32);
        bytes.rank.set(layout.shape().len() as u32);
        if layout.scalar() == Scalar::Bool {
            bytes.flags.set(BOOLEAN);
        }
        for (field, &size) in bytes.shape.iter_mut().zip(layout.shape()) {
            field.set(size as u64);
        }
        bytes
    }

    fn decode(&self) -> Result<(&str, TensorLayout), IpcError> {
        let name = self.name.split(|&byte| byte == 0).next().unwrap_or_default();
        let name =
            str::from_utf8(name).map_err(|_| IpcError::Protocol("a plane's name is not UTF-8"))?;
        let scalar = match scalar_of(self.scalar.get()) {
            Some(Scalar::U8) if self.flags.get() & BOOLEAN != 0 => Scalar::Bool,
            Some(scalar) => scalar,
            None => return Err(IpcError::Protocol("a plane has no known scalar")),
        };
        let order = one_of(self.row_order, &ORDERS)?;
        let sizes = self.shape.get(..self.rank.get() as usize);
        let sizes = sizes.ok_or(IpcError::Protocol("a plane has more than 8 dimensions"))?;
        let shape: Vec<_> = sizes.iter().copied().map(checked_size).collect::<Result<_, _>>()?;
        let layout = TensorLayout::new(scalar, &shape)
            .map_err(|_| IpcError::Protocol("a plane has an impossible shape"))?;
        Ok((name, order.map_or(layout, |order| layout.with_row_order(order))))
    }
}

/// Writes them to the start of `out`, which has room for the largest. Returns how many bytes they take.
pub(super) fn encode(out: &mut [u8], planes: &[Plane], metadata: &[u8]) -> usize {
    let mut len = 0;
    let mut append = |bytes: &[u8]| {
        out[len..][..bytes.len()].copy_from_slice(bytes);
        len += bytes.len();
    };
    let counts = CountBytes {
        planes: U32::new(planes.len() as u32),
        metadata_bytes: U32::new(metadata.len() as u32),
    };
    append(counts.as_bytes());
    for plane in planes {
        append(PlaneBytes::encode(plane).as_bytes());
    }
    append(metadata);
    len
}

/// Both are empty for a frame of just 64 bytes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Parts<'a> {
    /// Not yet decoded, since most frames have the planes of the one before.
    pub table: &'a [u8],
    pub metadata: &'a [u8],
}

impl<'a> Parts<'a> {
    pub(super) fn split(bytes: &'a [u8]) -> Result<Self, IpcError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let (counts, rest) = CountBytes::read_from_prefix(bytes).map_err(|_| CUT_OFF)?;
        let planes = counts.planes.get() as usize;
        let metadata = counts.metadata_bytes.get() as usize;
        if planes > FrameLayout::MAX_PLANES {
            Err(IpcError::Protocol("a frame has more than 16 planes"))
        } else if metadata > MAX_METADATA {
            Err(IpcError::Protocol("a frame has more than 4096 bytes of metadata"))
        } else if rest.len() != planes * PLANE_BYTES + metadata {
            Err(IpcError::Protocol("a frame's length is not that of its planes and metadata"))
        } else {
            let (table, metadata) = rest.split_at(planes * PLANE_BYTES);
            Ok(Self { table, metadata })
        }
    }

    pub(super) fn layout(&self) -> Result<FrameLayout, IpcError> {
        let table = <[PlaneBytes]>::ref_from_bytes(self.table).map_err(|_| CUT_OFF)?;
        let planes = table.iter().map(PlaneBytes::decode).collect::<Result<Vec<_>, _>>()?;
        let layout = FrameLayout::new(planes).ok();
        layout.filter(|layout| layout.byte_len() as u64 <= MAX_FRAME_BYTES).ok_or(
            IpcError::Protocol("a frame is too large, or its planes lack names of their own"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(layout: &FrameLayout, metadata: &[u8]) -> Vec<u8> {
        let mut out = vec![0; MAX_PARTS_BYTES];
        let len = encode(&mut out, layout.planes(), metadata);
        out.truncate(len);
        out
    }

    fn decoded(bytes: &[u8]) -> Result<(FrameLayout, &[u8]), IpcError> {
        Parts::split(bytes).and_then(|parts| Ok((parts.layout()?, parts.metadata)))
    }

    #[test]
    fn the_largest_frame_fills_the_packet() {
        let tensor = TensorLayout::new(Scalar::BF16, &[2; 8]).unwrap();
        let layout = FrameLayout::new((0..16).map(|name| (format!("{name:064}"), tensor))).unwrap();
        let bytes = encoded(&layout, &[7; MAX_METADATA]);
        assert_eq!((MESSAGE_BYTES + bytes.len(), MAX_PACKET_BYTES), (6472, 6472));
        assert_eq!(decoded(&bytes), Ok((layout, &[7; MAX_METADATA][..])));
    }

    /// Whatever the decoder accepts is within the limits, and means the same when sent on.
    #[test]
    fn the_decoder_survives_300_000_mutations() {
        let picture = TensorLayout::new(Scalar::U8, &[3, 5, 4]).unwrap();
        let layout = FrameLayout::new([
            ("a", picture.with_row_order(RowOrder::BottomFirst)),
            ("é", TensorLayout::new(Scalar::F64, &[2; 8]).unwrap()),
            ("b", TensorLayout::new(Scalar::F16, &[]).unwrap()),
        ]);
        let sample = encoded(&layout.unwrap(), b"pose");
        let mut random = fastrand::Rng::with_seed(7);
        let mut accepted = 0;
        let mut refusals = std::collections::BTreeSet::new();
        for _ in 0..300_000 {
            let mut bytes = sample.clone();
            for _ in 0..random.usize(1..8) {
                bytes[random.usize(..sample.len())] =
                    [0, 1, 9, b'a', 0x80, 0xff, random.u8(..)][random.usize(..7)];
            }
            if random.usize(..8) == 0 {
                bytes.resize(random.usize(..2 * sample.len()), random.u8(..));
            }
            let (layout, metadata) = match decoded(&bytes) {
                Ok(decoded) => decoded,
                Err(error) => {
                    refusals.insert(error.to_string());
                    continue;
                }
            };
            accepted += 1;
            assert!(layout.byte_len() <= 1 << 36 && metadata.len() <= MAX_METADATA);
            let ranges: Vec<_> = layout.planes().iter().map(Plane::range).collect();
            assert!(ranges.is_sorted_by(|one, next| one.end <= next.start));
            assert_eq!(decoded(&encoded(&layout, metadata)), Ok((layout, metadata)));
        }
        assert!((30_000..270_000).contains(&accepted), "{accepted}");
        assert_eq!(refusals.len(), 11, "some check was never reached: {refusals:#?}");
    }
}
