//! From a conversion that fits, and the addresses of its two sides, to the kernel's job.

use super::axes::CHANNEL;
use super::fit::Fit;
use super::job::{Addressing, Packing, TensorJob, TensorSide};
use super::options::Conversion;
use super::pixels::{Pixels, Way};
use super::values::{limits, number, opaque};
use crate::cuda::ArrayKind;
use crate::error::{Error, Result};
use crate::layout::{RowOrder, Scalar, TensorLayout};
use crate::sys::cuda_types::DevicePointer;

pub(super) fn plan(
    way: Way,
    fit: Fit,
    pixels: &Pixels,
    (pointer, layout): (DevicePointer, &TensorLayout),
    conversion: &Conversion,
) -> Result<TensorJob> {
    let [width, height, _] = fit.batch;
    let [columns, rows] = conversion.tiles;
    let format = pixels.picture.format;

    let base = pointer + layout.byte_offset() as u64;
    let channels = fit.dimensions.sizes[CHANNEL];
    let mut tensor = strided_side(base, fit.dimensions.strides, layout.scalar(), channels);
    tensor.packing = linear_packing(&tensor, "layout")?;
    let [x, _, z] = fit.region.origin;
    let starts_aligned = x.is_multiple_of(4) && (columns == 1 || width.is_multiple_of(4));
    let image = image_side(pixels, starts_aligned)?;

    let source = if way == Way::ToImage { &tensor } else { &image };
    Ok(TensorJob {
        width,
        height,
        origin: [x, first_row(&fit, pixels), z],
        row_step: if fit.keeps_order { 1 } else { -1 },
        columns,
        tiles: columns * rows,
        pairs_rows: pixels.array.is_some().into(),
        swaps_red_blue: conversion.is_bgr.into(),
        is_grey: (tensor.channels == 1 && image.channels == 4).into(),
        is_opaque: (format.is_padded() || source.channels < 4).into(),
        opaque: opaque(format),
        values: fit.values,
        image,
        tensor,
    })
}

/// The stored row of the picture that is the tensor's first.
fn first_row(fit: &Fit, pixels: &Pixels) -> u32 {
    let y = fit.region.origin[1];
    let rows = fit.region.extent[1];
    // A region counts an image's own rows, as GL does, and those of linear memory from the bottom.
    let counts_backwards =
        pixels.array.is_none() && pixels.picture.row_order == Some(RowOrder::TopFirst);
    let lowest = if counts_backwards { pixels.picture.height - y - rows } else { y };
    if fit.keeps_order { lowest } else { lowest + rows - 1 }
}

/// Linear memory of which a kernel may assume nothing.
fn strided_side(base: u64, strides: [i64; 4], scalar: Scalar, channels: usize) -> TensorSide {
    TensorSide {
        base,
        strides,
        addressing: Addressing::Linear,
        packing: Packing::Strided,
        number: number(scalar),
        bytes: scalar.size() as u32,
        channels: channels as u32,
        top: limits(scalar).map_or(0, |[_, greatest]| greatest as u32),
    }
}

/// `starts_aligned` says whether every picture starts at a multiple of four columns.
fn image_side(pixels: &Pixels, starts_aligned: bool) -> Result<TensorSide> {
    let format = pixels.picture.format;
    let column = format.pixel_bytes() as i64;
    let row = column * i64::from(pixels.picture.width);
    let layer = row * i64::from(pixels.picture.height);
    let strides = [column, row, layer, format.channel_bytes() as i64];
    let mut side = strided_side(pixels.handle, strides, format.scalar(), format.stored_channels());
    side.addressing = match pixels.array {
        None => Addressing::Linear,
        Some(ArrayKind::Flat) => Addressing::Surface2d,
        Some(ArrayKind::Layered) => Addressing::Layered,
        Some(ArrayKind::CubeMap) => Addressing::CubeMap,
        Some(ArrayKind::Volume) => Addressing::Volume,
    };
    let is_aligned =
        pixels.array.is_some() || linear_packing(&side, "pixels")? == Packing::Interleaved;
    if is_aligned && starts_aligned {
        side.packing = Packing::Interleaved;
    }
    Ok(side)
}

/// The widest way in which a kernel can reach four pixels, if it can reach a scalar at all.
fn linear_packing(side: &TensorSide, argument: &'static str) -> Result<Packing> {
    let [column, row, layer, channel] = side.strides;
    let bytes = i64::from(side.bytes);
    let pixel_bytes = bytes * i64::from(side.channels);
    let starts = side.base as i64 | row | layer;
    let widest_access = 4 << pixel_bytes.trailing_zeros().min(2);
    let is_interleaved = column == pixel_bytes && (side.channels == 1 || channel == bytes);
    if starts % bytes != 0 {
        Err(Error::invalid(argument, format!("the memory is not aligned to {bytes} bytes")))
    } else if is_interleaved && starts % widest_access == 0 {
        Ok(Packing::Interleaved)
    } else if column == bytes && (starts | channel) % (4 * bytes) == 0 {
        Ok(Packing::Planar)
    } else {
        Ok(Packing::Strided)
    }
}
