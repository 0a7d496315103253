//! A buffer is either mapped or bound, and nothing outlives the unmap.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::{BufferTarget, Interop, RegisteredBuffer, Result, SharedBuffer};

type Buffer = RegisteredBuffer<u32>;

fn map_twice(buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    let _first = buffer.map(stream)?;
    buffer.map_read(stream)?.unmap()
}

fn map_while_bound(buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    let _bound = buffer.bind(BufferTarget::Array)?;
    buffer.map(stream)?.unmap()
}

fn bind_while_mapped(buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    let _mapped = buffer.map_read(stream)?;
    buffer.bind(BufferTarget::Array)?.unbind()
}

fn resize_while_mapped(buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    let _mapped = buffer.map(stream)?;
    buffer.resize(1)
}

fn view_past_unmap(buffer: &mut Buffer, stream: &Arc<CudaStream>) -> Result<usize> {
    let mapped = buffer.map(stream)?;
    let view = mapped.view();
    mapped.unmap()?;
    Ok(view.len())
}

fn twice_in_a_batch(interop: &Interop, a: &mut Buffer, stream: &Arc<CudaStream>) -> Result<()> {
    interop.map_all([&mut *a, &mut *a], stream)?.unmap()
}

fn view_past_a_batch(interop: &Interop, a: &mut Buffer, stream: &Arc<CudaStream>) -> Result<usize> {
    let mut batch = interop.map_all(a, stream)?;
    let view = batch.views();
    batch.unmap()?;
    Ok(view.len())
}

fn shared_to_gl_early(shared: &mut SharedBuffer<u32>, stream: &Arc<CudaStream>) -> Result<usize> {
    let for_cuda = shared.for_cuda(stream)?;
    shared.for_gl()?;
    Ok(for_cuda.len())
}

fn shared_to_cuda_early(shared: &mut SharedBuffer<u32>, stream: &Arc<CudaStream>) -> Result<usize> {
    let _bound = shared.for_gl()?.bind(BufferTarget::Array)?;
    Ok(shared.for_cuda(stream)?.len())
}

fn main() {}
