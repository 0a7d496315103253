//! What is lent for reading offers no writing.

use std::sync::Arc;

use cuda_gl_interop::channel::CudaFrame;
use cuda_gl_interop::cudarc::driver::{CudaSlice, CudaStream};
use cuda_gl_interop::format::R32F;
use cuda_gl_interop::{
    Interop, Reading, RegisteredBuffer, RegisteredImage, Result, RowOrder, View,
};

type Buffer = RegisteredBuffer<f32>;
type Image = RegisteredImage<R32F>;

fn mapping(buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    buffer.map_read(stream)?.view_mut();
    Ok(())
}

fn batch(interop: &Interop, buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    interop.map_all(Reading(buffer), stream)?.views().view_mut();
    Ok(())
}

fn view(mut view: View<'_, f32>) {
    view.view_mut();
}

fn frame(mut frame: CudaFrame<'_, f32>) {
    frame.view_mut();
}

fn image_surface(image: &mut Image, stream: &Arc<CudaStream>) -> Result<()> {
    image.map_read(stream)?.surface()?;
    Ok(())
}

fn image_copy(image: &mut Image, source: &CudaSlice<f32>) -> Result<()> {
    image.map_read(source.stream())?.copy_from(source, RowOrder::TopFirst)
}

fn main() {}
