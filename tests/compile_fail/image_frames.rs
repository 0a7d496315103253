//! Received images and a render target's views offer no writing, and no image is linear memory.

use cuda_gl_interop::channel::{CudaFrame, CudaSlot, GlFrame, GlSlot, Image};
use cuda_gl_interop::cudarc::driver::CudaSlice;
use cuda_gl_interop::format::R32F;
use cuda_gl_interop::{Result, RowOrder, TargetViews};

fn frame_surface(frame: CudaFrame<'_, Image<R32F>>) -> Result<()> {
    frame.image()?.level(0)?.surface().map(drop)
}

fn target_copy(views: TargetViews<'_, R32F>, source: &CudaSlice<f32>) -> Result<()> {
    views.color.copy_from(source, RowOrder::TopFirst)
}

fn cuda_slot_as_memory(mut slot: CudaSlot<'_, Image<R32F>>) {
    slot.view_mut();
}

fn cuda_frame_as_memory(frame: CudaFrame<'_, Image<R32F>>) {
    frame.view();
}

fn gl_slot_as_buffer(mut slot: GlSlot<'_, Image<R32F>>) {
    slot.write(0, &[]);
}

fn gl_frame_as_buffer(frame: GlFrame<'_, Image<R32F>>) {
    frame.gl_buffer();
}

fn main() {}
