//! What follows a frame's 64 bytes from version 2 on: its planes and its metadata.

use super::identity::{scalar_code, scalar_of};
use super::shape::MAX_FRAME_BYTES;
use super::wire::{MESSAGE_BYTES, Reader, Writer};
use crate::error::ipc::IpcError;
use crate::layout::frame::{FrameLayout, Plane};
use crate::layout::{RowOrder, TensorLayout};

/// The most bytes of metadata that a frame can have.
pub const MAX_METADATA: usize = 4096;

const PLANE_BYTES: usize = FrameLayout::MAX_NAME + 16 + 8 * TensorLayout::MAX_RANK;
pub(super) const MAX_PACKET_BYTES: usize =
    MESSAGE_BYTES + 8 + FrameLayout::MAX_PLANES * PLANE_BYTES + MAX_METADATA;
const ORDERS: [Option<RowOrder>; 3] = [Some(RowOrder::TopFirst), Some(RowOrder::BottomFirst), None];

pub(super) fn encode(out: &mut Writer<MAX_PACKET_BYTES>, planes: &[Plane], metadata: &[u8]) {
    out.u32(planes.len() as u32).u32(metadata.len() as u32);
    for (name, layout) in planes.iter().map(|plane| (plane.name().as_bytes(), plane.layout())) {
        let order = ORDERS.iter().take_while(|&&order| order != layout.row_order()).count();
        out.bytes(name).bytes(&[0; FrameLayout::MAX_NAME][name.len()..]);
        out.u32(scalar_code(Some(layout.scalar()))).u32(order as u32);
        out.u32(layout.shape().len() as u32).u32(0);
        for axis in 0..TensorLayout::MAX_RANK {
            out.u64(layout.shape().get(axis).map_or(0, |&size| size as u64));
        }
    }
    out.bytes(metadata);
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
        let mut fields = Reader(bytes);
        let (planes, metadata) = (fields.u32()? as usize, fields.u32()? as usize);
        if planes > FrameLayout::MAX_PLANES {
            Err(IpcError::Protocol("a frame has more than 16 planes"))
        } else if metadata > MAX_METADATA {
            Err(IpcError::Protocol("a frame has more than 4096 bytes of metadata"))
        } else if fields.0.len() != planes * PLANE_BYTES + metadata {
            Err(IpcError::Protocol("a frame's length is not that of its planes and metadata"))
        } else {
            let (table, metadata) = fields.0.split_at(planes * PLANE_BYTES);
            Ok(Self { table, metadata })
        }
    }

    pub(super) fn layout(&self) -> Result<FrameLayout, IpcError> {
        let planes = self.table.chunks(PLANE_BYTES).map(plane).collect::<Result<Vec<_>, _>>()?;
        let layout = FrameLayout::new(planes).ok();
        layout.filter(|layout| layout.byte_len() as u64 <= MAX_FRAME_BYTES).ok_or(
            IpcError::Protocol("a frame is too large, or its planes lack names of their own"),
        )
    }
}

fn plane(bytes: &[u8]) -> Result<(&str, TensorLayout), IpcError> {
    let mut fields = Reader(bytes);
    let padded = fields.bytes::<{ FrameLayout::MAX_NAME }>()?;
    let name = str::from_utf8(&bytes[..padded.iter().take_while(|&&byte| byte != 0).count()]);
    let name = name.map_err(|_| IpcError::Protocol("a plane's name is not UTF-8"))?;
    let scalar =
        scalar_of(fields.u32()?).ok_or(IpcError::Protocol("a plane has no known scalar"))?;
    let (order, rank, _reserved) = (fields.one_of(&ORDERS)?, fields.u32()? as usize, fields.u32()?);
    let mut sizes = [0; TensorLayout::MAX_RANK];
    let shape =
        sizes.get_mut(..rank).ok_or(IpcError::Protocol("a plane has more than 8 dimensions"))?;
    for size in shape.iter_mut() {
        *size = fields.size()?;
    }
    let layout = TensorLayout::new(scalar, shape)
        .map_err(|_| IpcError::Protocol("a plane has an impossible shape"))?;
    Ok((name, order.map_or(layout, |order| layout.with_row_order(order))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Scalar;

    fn encoded(layout: &FrameLayout, metadata: &[u8]) -> Vec<u8> {
        let mut out = Writer::new();
        encode(&mut out, layout.planes(), metadata);
        out.written().to_vec()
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
        let (sample, mut random) =
            (encoded(&layout.unwrap(), b"pose"), fastrand::Rng::with_seed(7));
        let (mut accepted, mut refusals) = (0, std::collections::BTreeSet::new());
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
