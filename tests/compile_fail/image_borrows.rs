//! An image is either mapped or bound, and nothing outlives the unmap.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::{ImageShape, Interop, RegisteredImage, Result, Sampling};

type Image = RegisteredImage<Rgba8>;

fn map_twice(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    let _first = image.map(stream)?;
    image.map_read(stream)?.unmap()
}

fn map_while_bound(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    let _bound = image.bind(0)?;
    image.map(stream)?.unmap()
}

fn bind_while_mapped(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    let _mapped = image.map_read(stream)?;
    image.bind(0)?.unbind()
}

fn resize_while_mapped(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    let _mapped = image.map(stream)?;
    image.resize(ImageShape::texture_2d(1, 1))
}

fn surface_past_unmap(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    let mapped = image.map(stream)?;
    let surface = mapped.surface()?;
    mapped.unmap()?;
    surface.track_stream(stream)
}

fn texture_past_unmap(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    let mapped = image.map_read(stream)?;
    let texture = mapped.texture(Sampling::default())?;
    mapped.unmap()?;
    texture.track_stream(stream)
}

fn level_past_unmap(image: &mut Image, stream: &Arc<CudaStream>) -> Result<[u32; 3]> {
    let mapped = image.map(stream)?;
    let level = mapped.at(1, 0)?;
    mapped.unmap()?;
    Ok(level.extent())
}

fn view_past_a_batch(interop: &Interop, a: &mut Image, stream: &Arc<CudaStream>) -> Result<u32> {
    let mut batch = interop.map_all(a, stream)?;
    let view = batch.views();
    batch.unmap()?;
    Ok(view.extent()[0])
}

fn main() {}
