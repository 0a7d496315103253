//! A slot ends when it is published, and a frame at the next call.

use std::sync::Arc;
use std::time::Duration;

use cuda_gl_interop::Result;
use cuda_gl_interop::channel::{CudaReceiver, CudaSender, CudaSlot, GlReceiver, GlSlot};
use cuda_gl_interop::cudarc::driver::CudaStream;

fn cuda_slot_after_publish(slot: CudaSlot<'_, u32>) -> Result<usize> {
    slot.publish(())?;
    Ok(slot.len())
}

fn view_after_publish(mut slot: CudaSlot<'_, u32>) -> Result<usize> {
    let view = slot.view_mut();
    slot.publish(())?;
    Ok(view.len())
}

fn gl_slot_after_publish(slot: GlSlot<'_, u32>) -> Result<(u32, u32)> {
    slot.publish(())?;
    Ok(slot.size())
}

fn two_slots(sender: &mut CudaSender<u32>, stream: &Arc<CudaStream>) -> Result<u64> {
    let first = sender.acquire(stream, Duration::MAX)?;
    sender.try_acquire(stream)?;
    first.publish(())
}

fn gl_frame_across_a_call(receiver: &mut GlReceiver<u32>) -> Result<()> {
    let _frame = receiver.latest()?;
    receiver.try_recv().map(drop)
}

fn cuda_frame_across_a_call(receiver: &mut CudaReceiver<u32>, on: &Arc<CudaStream>) -> Result<()> {
    let _frame = receiver.recv(on, Duration::MAX)?;
    receiver.try_recv(on).map(drop)
}

fn main() {}
