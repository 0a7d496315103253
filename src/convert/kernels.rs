//! Which kernel takes a job, and which kernels are loaded together.
//!
//! The direction, the format, the scalar and the options choose a group. The size, the strides and
//! the alignment choose only within it, so they never cause a load, which would wait for the GPU.

use std::ffi::CStr;

use super::color::Siting;
use super::encoding::Encoding;
use super::job::{Addressing, Arithmetic, Depth, Number, Packing, TensorJob};
use super::layout::Layout;
use super::pixels::Way;
use super::video::VideoJob;
use crate::cuda::module::{Group, Launch};

/// A group for each way: from the image, and to it. Its first kernel takes any of its jobs.
type Groups = (Group, Group);

const PRECISE: Groups = (&[c"image_to_precise_tensor"], &[c"precise_tensor_to_image"]);
const GENERAL: Groups = (
    &[c"image_to_tensor", c"image_to_wide_tensor"],
    &[c"tensor_to_image", c"tensor_to_wide_image"],
);
const BYTES: Groups = (
    &[c"rgba8_to_any_bytes", c"rgba8_to_bytes", c"rgba8_to_rgb", c"rgba8_to_bgra"],
    &[c"any_bytes_to_rgba8", c"bytes_to_rgba8", c"rgb_to_rgba8", c"bgra_to_rgba8"],
);
const HALVES: Groups =
    (&[c"rgba8_to_any_halves", c"rgba8_to_halves"], &[c"any_halves_to_rgba8", c"halves_to_rgba8"]);
const FLOATS: Groups = (
    &[
        c"rgba8_to_any_floats",
        c"rgba8_to_floats",
        c"rgba8_to_packed_floats",
        c"image_to_wide_tensor",
    ],
    &[c"any_floats_to_rgba8", c"floats_to_rgba8", c"planar_to_rgba8"],
);
const VIDEO_8: Groups = (
    &[c"rgba_to_video8", c"rgba8_to_left_video8", c"rgba8_to_centred_video8"],
    &[c"video8_to_rgba", c"left_video8_to_rgba8", c"centred_video8_to_rgba8"],
);
const VIDEO_10: Groups = (
    &[c"rgba_to_video10", c"rgba8_to_left_video10", c"rgba8_to_centred_video10"],
    &[c"video10_to_rgba", c"left_video10_to_rgba8", c"centred_video10_to_rgba8"],
);
const VIDEO_444: Groups =
    (&[c"rgba_to_video444", c"rgba8_to_video444"], &[c"video444_to_rgba", c"video444_to_rgba8"]);

pub(super) const TENSOR_GROUPS: [Groups; 5] = [PRECISE, GENERAL, BYTES, HALVES, FLOATS];
pub(super) const VIDEO_GROUPS: [Groups; 3] = [VIDEO_8, VIDEO_10, VIDEO_444];

/// A kernel for each way, in the same order.
type Kernels = (&'static CStr, &'static CStr);

const WIDE: Kernels = (c"image_to_wide_tensor", c"tensor_to_wide_image");

/// A thread converts four pixels of one row, or one where it writes 16 bytes for each or uses
/// doubles. One kernel shares 64 pixels among 16 threads, so those come in whole sixteens.
pub(super) fn tensor_launch(job: &TensorJob, way: Way, pictures: u32) -> Launch {
    let TensorJob { image, tensor, values, .. } = job;
    let is_rgba8 = image.top == 0xff && image.channels == 4 && values.depth.depth == Depth::None;
    let groups = match (values.arithmetic, tensor.number) {
        (Arithmetic::Precise, _) => PRECISE,
        (Arithmetic::Copy, _) if is_rgba8 => BYTES,
        (_, Number::Half | Number::Bfloat) if is_rgba8 => HALVES,
        (_, Number::Float) if is_rgba8 => FLOATS,
        _ => GENERAL,
    };
    let group = way.choose(groups);

    let target = if way == Way::ToImage { image } else { tensor };
    let is_wide = target.addressing == Addressing::Linear
        && target.packing == Packing::Interleaved
        && target.bytes == 4
        && target.channels == 4;
    let fours = job.width.div_ceil(64) * 16;
    let (kernel, columns) = if values.arithmetic == Arithmetic::Precise {
        (group[0], job.width)
    } else if is_rgba8 && let Some(kernels) = aligned_rgba8(job) {
        (way.choose(kernels), fours)
    } else if is_wide {
        (way.choose(WIDE), job.width)
    } else {
        (group[0], fours)
    };
    let rows = 1 + job.pairs_rows;
    Launch { group, kernel, threads: [columns * rows, job.height.div_ceil(rows), pictures] }
}

/// The kernels for RGBA8 that have more fields compiled in, if this job has the same values in them.
fn aligned_rgba8(job: &TensorJob) -> Option<Kernels> {
    let TensorJob { image, tensor, values, .. } = job;
    let is_aligned = image.packing == Packing::Interleaved
        && tensor.packing != Packing::Strided
        && job.width.is_multiple_of(4);
    if !is_aligned {
        return None;
    }
    let is_packed = tensor.packing == Packing::Interleaved && job.tiles == 1;
    Some(match (values.arithmetic, tensor.number) {
        (Arithmetic::Copy, _) => match (tensor.channels, job.swaps_red_blue, job.is_opaque) {
            (3, 0, _) if is_packed => (c"rgba8_to_rgb", c"rgb_to_rgba8"),
            (4, 1, 0) if is_packed => (c"rgba8_to_bgra", c"bgra_to_rgba8"),
            _ => (c"rgba8_to_bytes", c"bytes_to_rgba8"),
        },
        (_, Number::Half | Number::Bfloat) => (c"rgba8_to_halves", c"halves_to_rgba8"),
        (_, Number::Float) => match (tensor.packing, tensor.channels) {
            (Packing::Interleaved, 3..) => (c"rgba8_to_packed_floats", c"floats_to_rgba8"),
            (Packing::Planar, 3) => (c"rgba8_to_floats", c"planar_to_rgba8"),
            _ => (c"rgba8_to_floats", c"floats_to_rgba8"),
        },
        _ => return None,
    })
}

/// A thread converts four pixels of two rows.
pub(super) fn video_launch(job: &VideoJob, way: Way, layout: &Layout) -> Launch {
    let group = way.choose(match layout.encoding {
        Encoding::Nv12(..) | Encoding::I420(..) => VIDEO_8,
        Encoding::P010(..) => VIDEO_10,
        Encoding::I444(..) => VIDEO_444,
    });
    let is_aligned_rgba8 = job.is_aligned == 1 && job.channel_bytes == 1;
    let is_centred = layout.encoding.is_subsampled() && layout.siting == Siting::Center;
    let kernel = match (is_aligned_rgba8, is_centred) {
        (false, _) => group[0],
        (true, false) => group[1],
        (true, true) => group[2],
    };
    Launch { group, kernel, threads: [job.width.div_ceil(4), job.height.div_ceil(2), 1] }
}
