//! What a shared image, a render target or an image slot lends ends at the next hand-over.

use std::sync::Arc;

use cuda_gl_interop::channel::{CudaFrame, CudaSlot, GlFrame, GlSlot, Image};
use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::format::R32F;
use cuda_gl_interop::{RenderTarget, Result, SharedImage};

fn view_past_for_gl(image: &mut SharedImage<R32F>, stream: &Arc<CudaStream>) -> Result<()> {
    let view = image.for_cuda(stream)?;
    image.for_gl()?;
    view.surface().map(drop)
}

fn binding_past_for_cuda(image: &mut SharedImage<R32F>, stream: &Arc<CudaStream>) -> Result<()> {
    let _bound = image.for_gl()?.bind(0)?;
    image.for_cuda(stream).map(drop)
}

fn part_past_drawing(target: &mut RenderTarget<R32F>, stream: &Arc<CudaStream>) -> Result<bool> {
    let depth = target.for_cuda(stream)?.depth;
    target.framebuffer(0)?;
    Ok(depth.is_some())
}

fn colour_past_for_cuda(target: &mut RenderTarget<R32F>, stream: &Arc<CudaStream>) -> Result<u32> {
    let color = target.color()?;
    target.for_cuda(stream)?;
    Ok(color.gl_name())
}

fn view_past_publish(mut slot: CudaSlot<'_, Image<R32F>>) -> Result<()> {
    let view = slot.image()?;
    slot.publish(())?;
    view.surface().map(drop)
}

fn texture_past_publish(slot: GlSlot<'_, Image<R32F>>) -> Result<u32> {
    let image = slot.image()?;
    slot.publish(())?;
    Ok(image.gl_name())
}

fn view_past_its_frame(frame: CudaFrame<'_, Image<R32F>>) -> Result<[u32; 3]> {
    let view = frame.image()?;
    drop(frame);
    Ok(view.extent())
}

fn binding_past_its_frame(frame: GlFrame<'_, Image<R32F>>) -> Result<()> {
    let _bound = frame.image()?.bind(0)?;
    drop(frame);
    Ok(())
}

fn main() {}
