//! Checks that an image and a tensor fit each other, and works out the kernel's job.

use super::job::{Job, Kind, Packing, Side};
use super::options::Conversion;
use super::pixels::{Channel, Pixels, Storage, Way};
use super::values::{number, value_map};
use crate::error::{Error, Result};
use crate::layout::{RowOrder, TensorLayout};
use crate::sys::cuda_types::DevicePointer;

/// Keeps a row's bytes within the 32-bit arithmetic of the kernels.
const MAX_WIDTH: u64 = 1 << 24;
/// The depth of a launch's grid.
const MAX_PICTURES: u64 = 65_535;

/// The job, and the number of pictures.
pub(super) fn plan(
    way: Way,
    pixels: &Pixels,
    (pointer, layout): (DevicePointer, &TensorLayout),
    conversion: &Conversion,
) -> Result<(Job, u32)> {
    let [[x, y, z], extent] = region(pixels, conversion)?;
    let [width, height, pictures] = batch(extent, conversion.tiles)?;
    let tensor = tensor_side(pointer, layout, conversion, [width, height, pictures])?;
    if way == Way::FromImage && layout.may_overlap() {
        let problem =
            format!("the strides {:?} overlap, so it cannot be written", layout.strides());
        return Err(Error::invalid("layout", problem));
    } else if conversion.is_bgr && tensor.channels < 3 {
        return Err(Error::invalid("conversion", "BGR needs a tensor of 3 or 4 channels"));
    } else if way == Way::ToImage
        && matches!(pixels.channel, Channel::Unorm24High | Channel::Unorm24Low)
    {
        return Err(Error::invalid("target", "packed depth cannot be written"));
    }
    let [columns, rows] = conversion.tiles;
    let image =
        image_side(pixels, x.is_multiple_of(4) && (columns == 1 || width.is_multiple_of(4)))?;

    // A region counts rows from the bottom, and the kernel as they are stored.
    let low =
        if pixels.order == RowOrder::BottomFirst { y } else { pixels.size[1] - y - extent[1] };
    let keeps_order = layout.row_order().unwrap_or(RowOrder::TopFirst) == pixels.order;
    let (first_row, row_step) = if keeps_order { (low, 1) } else { (low + extent[1] - 1, -1) };
    let source = if way == Way::ToImage { &tensor } else { &image };
    let job = Job {
        width,
        height,
        origin: [x, first_row, z],
        row_step,
        columns,
        tiles: columns * rows,
        pairs_rows: (image.kind != Kind::Linear).into(),
        swaps_red_blue: conversion.is_bgr.into(),
        is_grey: (tensor.channels == 1 && image.channels >= 3).into(),
        is_opaque: (pixels.is_opaque || source.channels < 4).into(),
        opaque: pixels.channel.opaque(),
        values: value_map(way, pixels.channel, [&image, &tensor], conversion)?,
        image,
        tensor,
    };
    Ok((job, pictures))
}

/// The origin and extent of the part of the image that is converted.
fn region(pixels: &Pixels, conversion: &Conversion) -> Result<[[u32; 3]; 2]> {
    let whole = [pixels.size[0], pixels.size[1], pixels.layers];
    Error::check_limit("the width", whole[0].into(), MAX_WIDTH)?;
    let [origin, extent] = conversion.region.unwrap_or([[0; 3], whole]);
    if extent.contains(&0) {
        Err(Error::ZeroSize)
    } else if (0..3).any(|axis| extent[axis] > whole[axis].saturating_sub(origin[axis])) {
        let problem = format!("{extent:?} at {origin:?} does not lie within {whole:?}");
        Err(Error::invalid("region", problem))
    } else {
        Ok([origin, extent])
    }
}

/// The width and height of a picture, and how many there are.
fn batch([width, height, layers]: [u32; 3], [columns, rows]: [u32; 2]) -> Result<[u32; 3]> {
    if !width.is_multiple_of(columns) || !height.is_multiple_of(rows) {
        let problem = format!("{width}×{height} pixels are not {columns}×{rows} equal tiles");
        return Err(Error::invalid("tiles", problem));
    }
    let pictures = (u64::from(columns) * u64::from(rows)).saturating_mul(layers.into());
    Error::check_limit("the number of pictures", pictures, MAX_PICTURES)?;
    Ok([width / columns, height / rows, pictures as u32])
}

fn tensor_side(
    pointer: DevicePointer,
    layout: &TensorLayout,
    conversion: &Conversion,
    batch: [u32; 3],
) -> Result<Side> {
    let (axes, shape, bytes) = (conversion.axes, layout.shape(), layout.scalar().size());
    let (number, top) = number(layout.scalar())?;
    let (mut sizes, mut strides) = ([1; 4], [0; 4]);
    for ((&role, &size), &stride) in axes.roles().iter().zip(shape).zip(layout.strides()) {
        // A dimension of 1 can have any stride, which must not count against the alignment.
        (sizes[role], strides[role]) =
            (size, if size > 1 { stride as i64 * bytes as i64 } else { 0 });
    }
    if shape.len() != axes.roles().len()
        || sizes[..3] != batch.map(|size| size as usize)
        || sizes[3] > 4
    {
        let [width, height, pictures] = batch;
        let hint =
            if pictures == 1 && sizes[2] > 1 { "; for an atlas, give its tiles" } else { "" };
        let problem = format!(
            "its shape is {shape:?}, but {axes:?} needs N = {pictures}, H = {height}, W = {width} \
             and C from 1 to 4{hint}"
        );
        return Err(Error::invalid("layout", problem));
    }
    let (base, channels) = (pointer + layout.byte_offset() as u64, sizes[3] as u32);
    let (kind, packing, bytes) = (Kind::Linear, Packing::Strided, bytes as u32);
    let side = Side { base, strides, kind, packing, number, bytes, channels, shift: 0, top };
    Ok(Side { packing: linear_packing(&side, "layout")?, ..side })
}

/// `starts_aligned` says whether every picture starts at a multiple of four columns.
fn image_side(pixels: &Pixels, starts_aligned: bool) -> Result<Side> {
    let scalar = pixels.channel.scalar();
    let (number, top) = number(scalar)?;
    let (kind, pitch) = match pixels.storage {
        Storage::Linear { pitch } => (Kind::Linear, pitch as i64),
        Storage::Surface2d => (Kind::Surface2d, 0),
        Storage::Layered => (Kind::Layered, 0),
        Storage::Cubemap => (Kind::Cubemap, 0),
        Storage::Volume => (Kind::Volume, 0),
    };
    if !(matches!(pixels.channels, 1 | 2 | 4) || pixels.channels == 3 && kind == Kind::Linear) {
        return Err(Error::Internal("an image has an impossible number of channels"));
    }
    let layer = pitch.checked_mul(pixels.size[1].into()).ok_or(Error::SizeOverflow)?;
    let side = Side {
        base: pixels.handle,
        strides: [pixels.pixel_bytes() as i64, pitch, layer, scalar.size() as i64],
        kind,
        packing: Packing::Strided,
        number,
        bytes: scalar.size() as u32,
        channels: pixels.channels,
        shift: pixels.channel.shift(),
        top: pixels.channel.full_code().unwrap_or(top),
    };
    let is_wide = kind != Kind::Linear || linear_packing(&side, "pixels")? == Packing::Interleaved;
    Ok(if is_wide && starts_aligned {
        Side { packing: Packing::Interleaved, ..side }
    } else {
        side
    })
}

/// The widest way in which a kernel can reach four pixels, if it can reach a scalar at all.
fn linear_packing(side: &Side, argument: &'static str) -> Result<Packing> {
    let [column, row, layer, channel] = side.strides;
    let (bytes, pixel_bytes) = (i64::from(side.bytes), i64::from(side.bytes * side.channels));
    let starts = side.base as i64 | row | layer;
    let widest_access = 4 << pixel_bytes.trailing_zeros().min(2);
    if starts % bytes != 0 {
        Err(Error::invalid(argument, format!("the memory is not aligned to {bytes} bytes")))
    } else if column == pixel_bytes
        && (side.channels == 1 || channel == bytes)
        && starts % widest_access == 0
    {
        Ok(Packing::Interleaved)
    } else if column == bytes && (starts | channel) % (4 * bytes) == 0 {
        Ok(Packing::Planar)
    } else {
        Ok(Packing::Strided)
    }
}
