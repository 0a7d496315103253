//! A contiguous copy of a tensor whose library cannot make one, such as a decoder's pitched frame.

use cuda_gl_interop::convert::{Axes, Conversion};
use cuda_gl_interop::{Error, PixelFormat, RowOrder, TensorLayout};
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::Result;
use crate::source::Source;
use crate::tensor::Tensor;

/// One launch copies the last three dimensions, as a batch of pictures that go one below another.
const BATCH_DIMENSIONS: usize = 3;

#[derive(Clone, Copy)]
struct Dimension {
    size: usize,
    /// In bytes.
    stride: isize,
}

/// The dimensions that have several entries, after as many others as make up a batch.
fn dimensions(layout: &TensorLayout) -> Vec<Dimension> {
    let scalar_bytes = layout.scalar().size() as isize;
    let mut dimensions = vec![Dimension { size: 1, stride: 0 }; BATCH_DIMENSIONS];
    for (&size, &stride) in layout.shape().iter().zip(layout.strides()) {
        if size > 1 {
            dimensions.push(Dimension { size, stride: stride * scalar_bytes });
        }
    }
    dimensions
}

/// Where each batch is, in order, in bytes from the first.
fn batch_offsets(outer: &[Dimension]) -> Vec<isize> {
    let mut offsets = vec![0];
    for &Dimension { size, stride } in outer {
        let along = |start: isize| (0..size as isize).map(move |index| start + index * stride);
        offsets = offsets.into_iter().flat_map(along).collect();
    }
    offsets
}

/// Integers keep their value in a conversion, so these carry any scalar's bits.
fn carrier(scalar_bytes: usize) -> PixelFormat {
    match scalar_bytes {
        1 => PixelFormat::R8UI,
        2 => PixelFormat::R16UI,
        4 => PixelFormat::R32UI,
        _ => PixelFormat::RG32UI,
    }
}

/// The batch as N×H×W×C of the format's channels.
fn batch_layout(batch: &[Dimension], format: PixelFormat) -> Result<TensorLayout> {
    let channel_bytes = format.scalar().size() as isize;
    let mut shape: Vec<_> = batch.iter().map(|it| it.size).collect();
    let mut strides: Vec<_> = batch.iter().map(|it| it.stride / channel_bytes).collect();
    shape.push(format.channels());
    strides.push(1);
    Ok(TensorLayout::strided(format.scalar(), &shape, &strides)?)
}

fn side(size: usize) -> Result<u32> {
    Ok(u32::try_from(size).map_err(|_| Error::SizeOverflow)?)
}

fn copy(source: &Source, device: &'static Device, stream: usize) -> Result<Tensor> {
    let given = source.layout;
    let format = carrier(given.scalar().size());
    let dimensions = dimensions(&given);
    let (outer, batch) = dimensions.split_at(dimensions.len() - BATCH_DIMENSIONS);
    let layout = batch_layout(batch, format)?;
    let size = (side(batch[2].size)?, side(batch[0].size * batch[1].size)?);
    let batch_bytes = size.0 as usize * size.1 as usize * given.scalar().size();
    let conversion = Conversion::new(Axes::Nhwc).with_tiles(1, side(batch[0].size)?);
    // A layout counts from its lowest scalar, which with a negative stride is not its first.
    let first_start = given.byte_offset() - layout.byte_offset();

    let converter = device.converter()?;
    let stream = &device.stream(stream);
    let packed = TensorLayout::new(given.scalar(), given.shape())?;
    Tensor::filled(device, packed, (stream, stream), |target| {
        source.lend(device, (stream, stream), |bytes| {
            for (index, offset) in batch_offsets(outer).into_iter().enumerate() {
                let from = bytes.slice(first_start.wrapping_add_signed(offset)..)?;
                let mut to = target.slice_mut(index * batch_bytes..(index + 1) * batch_bytes)?;
                let picture = (&mut to, format, size, RowOrder::TopFirst);
                converter.from_tensor(&from, &layout, picture, &conversion, stream)?;
            }
            Ok(())
        })
    })
}

/// The copy follows the work on `stream`, which must follow the tensor's own.
#[pyfunction]
pub fn pack(py: Python<'_>, source: &Source, device: usize, stream: usize) -> Result<Tensor> {
    py.detach(|| {
        let device = Device::get(device)?;
        device.enter(|| copy(source, device, stream))
    })
}
