//! Nothing that a guard lends outlives it, even where the guard's object does.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::format::R32F;
use cuda_gl_interop::{
    Attachment, Capture, OwnedGuard, RenderTarget, Result, RowOrder, Sampling, SharedBuffer,
    SharedImage, Untyped,
};

fn view_past_a_shared_guard(shared: &mut SharedBuffer<u32>, on: &Arc<CudaStream>) -> Result<usize> {
    let guard = shared.for_cuda(on)?;
    let view = guard.view();
    drop(guard);
    Ok(view.len())
}

fn surface_past_its_view(image: &mut SharedImage<R32F>, on: &Arc<CudaStream>) -> Result<u64> {
    let view = image.for_cuda(on)?;
    let surface = view.surface()?;
    drop(view);
    Ok(surface.raw())
}

fn level_past_its_view(image: &mut SharedImage<R32F>, on: &Arc<CudaStream>) -> Result<[u32; 3]> {
    let view = image.for_cuda(on)?;
    let level = view.level(1)?;
    drop(view);
    Ok(level.extent())
}

fn texture_past_its_views(target: &mut RenderTarget<R32F>, on: &Arc<CudaStream>) -> Result<u64> {
    let views = target.for_cuda(on)?;
    let texture = views.color.texture(Sampling::default())?;
    drop(views);
    Ok(texture.raw())
}

fn pack_while_mapped(capture: &mut Capture<Untyped>, on: &Arc<CudaStream>) -> Result<()> {
    let window = Attachment::color(None, 0);
    let _mapped = capture.map(window, RowOrder::TopFirst, on)?;
    capture.pack(window, RowOrder::TopFirst).map(drop)
}

fn memory_past_an_owned_guard(guard: OwnedGuard) -> Result<usize> {
    let memory = guard.memory(0)?;
    guard.unmap()?;
    Ok(memory.len())
}

fn image_past_an_owned_guard(guard: OwnedGuard) -> Result<[u32; 3]> {
    let image = guard.image(0)?;
    guard.abandon()?;
    Ok(image.extent())
}

fn write_beside_a_read(guard: &mut OwnedGuard) -> Result<usize> {
    let read = guard.memory(0)?;
    let written = guard.memory_mut(0)?;
    Ok(read.len() + written.len())
}

fn main() {}
