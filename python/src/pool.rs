//! The memory of the tensors that go out.
//!
//! A library may use a tensor on streams that it never names, and let go of it on any thread with
//! that work still queued. So letting go calls no driver, and a block that a library had is used
//! again only after an event that covers every stream. One such event serves many blocks.
//!
//! A call takes only blocks whose work has finished, and otherwise allocates. It waits only when
//! the GPU's memory runs short.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cuda_gl_interop::cudarc::driver::sys::CUresult;
use cuda_gl_interop::cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};
use parking_lot::Mutex;

use crate::driver::{Current, record_context};
use crate::error::Result;
use crate::process::check_process;

/// Blocks that libraries had get their event once they are this many bytes, or this many blocks.
const BATCH_BYTES: usize = 128 << 20;
const BATCH_BLOCKS: usize = 64;
/// Beyond this, and a few of the largest size in use, idle memory is freed.
const IDLE_BYTES: usize = 256 << 20;
const IDLE_BLOCKS: usize = 4096;
/// How many busy blocks one call asks about, so that a long queue does not slow each call.
const MOST_QUERIES: usize = 4;

struct Block {
    pointer: u64,
    bytes: usize,
    /// Covers the package's own work on it.
    done: CudaEvent,
    /// Whether it may have work that `done` does not cover.
    is_lent: AtomicBool,
}

fn total_bytes<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> usize {
    blocks.into_iter().map(|block| block.bytes).sum()
}

/// The blocks that no tensor has. Each list has the oldest first.
#[derive(Default)]
struct Blocks {
    idle: Vec<Block>,
    /// Each waits for its own event.
    busy: VecDeque<Block>,
    /// Libraries had these, and no event covers them yet.
    lent: Vec<Block>,
    batches: VecDeque<(CudaEvent, Vec<Block>)>,
}

impl Blocks {
    fn take_idle(&mut self, bytes: usize) -> Option<Block> {
        let index = self.idle.iter().position(|block| block.bytes == bytes)?;
        Some(self.idle.remove(index))
    }

    fn collect_finished(&mut self) {
        while self.batches.front().is_some_and(|(done, _)| done.is_complete()) {
            self.idle.extend(self.batches.pop_front().into_iter().flat_map(|(_, blocks)| blocks));
        }
        for _ in 0..self.busy.len().min(MOST_QUERIES) {
            match self.busy.pop_front() {
                Some(block) if block.done.is_complete() => self.idle.push(block),
                unfinished => self.busy.extend(unfinished),
            }
        }
    }

    fn unfinished_bytes(&self) -> usize {
        let batches = self.batches.iter().flat_map(|(_, blocks)| blocks);
        total_bytes(batches.chain(&self.busy))
    }

    /// The older half of the idle blocks, if there are too many.
    fn take_surplus(&mut self, bytes_in_use: usize) -> Vec<Block> {
        let largest = self.idle.iter().map(|block| block.bytes).fold(bytes_in_use, usize::max);
        let most_bytes = IDLE_BYTES.saturating_add(largest.saturating_mul(4));
        if self.idle.len() <= IDLE_BLOCKS && total_bytes(&self.idle) <= most_bytes {
            return Vec::new();
        }
        self.idle.drain(..self.idle.len() / 2).collect()
    }
}

/// Sizes are rounded up by at most a quarter, so that a tensor of a new size mostly finds a block.
fn block_size(bytes: usize) -> usize {
    let step = (bytes.next_power_of_two() / 8).max(512);
    bytes.next_multiple_of(step)
}

/// No work may be left on the blocks. This can wait for every kernel that is running.
fn free(blocks: Vec<Block>) -> Result<()> {
    for block in blocks {
        // SAFETY: no tensor has it, and its work has finished.
        unsafe { result::free_sync(block.pointer) }?;
    }
    Ok(())
}

pub struct Pool {
    cuda: Arc<CudaContext>,
    /// It only waits for the context's events, and records ordinary ones after them.
    relay: Arc<CudaStream>,
    /// A driver's callback may let go of a tensor, so this lock is never held across a driver call.
    returned: Mutex<Vec<Block>>,
    blocks: Mutex<Blocks>,
}

impl Pool {
    pub fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        let relay = cuda.new_stream()?;
        Ok(Self { cuda: cuda.clone(), relay, returned: Mutex::default(), blocks: Mutex::default() })
    }

    /// Memory with no work queued on it.
    pub fn take(&'static self, bytes: usize) -> Result<Memory> {
        let bytes = block_size(bytes);
        let block = match self.reuse(bytes)? {
            Some(block) => block,
            None => self.allocate(bytes)?,
        };
        block.is_lent.store(false, Ordering::Relaxed);
        Ok(Memory { pointer: block.pointer, block: Some(block), pool: self })
    }

    fn sort_returned(&self, blocks: &mut Blocks) {
        let returned = mem::take(&mut *self.returned.lock());
        for block in returned {
            if block.is_lent.load(Ordering::Relaxed) {
                blocks.lent.push(block);
            } else {
                blocks.busy.push_back(block);
            }
        }
    }

    /// Asking the context's own event freed no block on NVIDIA's driver, but a stream can wait for it.
    fn record_all_streams(&self) -> Result<CudaEvent> {
        self.relay.wait(&record_context(&self.cuda)?)?;
        Ok(self.relay.record_event(None)?)
    }

    fn reuse(&self, bytes: usize) -> Result<Option<Block>> {
        let mut blocks = self.blocks.lock();
        self.sort_returned(&mut blocks);
        if blocks.lent.len() >= BATCH_BLOCKS || total_bytes(&blocks.lent) >= BATCH_BYTES {
            let batch = (self.record_all_streams()?, mem::take(&mut blocks.lent));
            blocks.batches.push_back(batch);
        }
        blocks.collect_finished();
        let block = blocks.take_idle(bytes);
        self.free_meanwhile(blocks.take_surplus(bytes));
        Ok(block)
    }

    /// Frees on another thread, because freeing waits for other streams' kernels.
    fn free_meanwhile(&self, blocks: Vec<Block>) {
        if blocks.is_empty() {
            return;
        }
        let cuda = self.cuda.clone();
        // A failure can only leak them.
        _ = std::thread::Builder::new().spawn(move || {
            let _current = Current::new(&cuda)?;
            free(blocks)
        });
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        // Behind a kernel that never ends, the pool would otherwise take all the memory there is.
        let unfinished = self.blocks.lock().unfinished_bytes();
        if unfinished > IDLE_BYTES && unfinished > result::mem_get_info()?.0 {
            self.empty()?;
        }
        let done = self.cuda.new_event(None)?;
        // SAFETY: the context is current, and the tensor's maker writes all of the memory.
        let allocate = || unsafe { result::malloc_sync(bytes) };
        let pointer = match allocate() {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                self.empty()?;
                allocate()?
            }
            allocated => allocated?,
        };
        Ok(Block { pointer, bytes, done, is_lent: AtomicBool::new(false) })
    }

    /// Frees every block that no tensor has. If there is one, this waits for the whole context.
    pub fn empty(&self) -> Result<()> {
        let mut blocks = self.blocks.lock();
        self.sort_returned(&mut blocks);
        let Blocks { mut idle, busy, lent, batches } = mem::take(&mut *blocks);
        drop(blocks);
        idle.extend(busy);
        idle.extend(lent);
        idle.extend(batches.into_iter().flat_map(|(_, blocks)| blocks));
        if !idle.is_empty() {
            self.cuda.synchronize()?;
        }
        free(idle)
    }
}

/// Dropping it is safe on any thread, at any time.
pub struct Memory {
    pub pointer: u64,
    /// `Some` until the drop.
    block: Option<Block>,
    pool: &'static Pool,
}

impl Memory {
    /// Runs `work`, which queues work on the memory in the order of `stream`.
    pub fn work_on(&self, stream: &CudaStream, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let queued = work();
        let recorded = self.block.iter().try_for_each(|block| block.done.record(stream));
        if queued.is_err() || recorded.is_err() {
            self.mark_lent();
        }
        queued?;
        Ok(recorded?)
    }

    /// Orders `stream` after the package's own work on the memory.
    pub fn hold_up(&self, stream: &CudaStream) -> Result<()> {
        Ok(self.block.iter().try_for_each(|block| stream.wait(&block.done))?)
    }

    /// From now on, any stream may have work on it.
    pub fn mark_lent(&self) {
        if let Some(block) = &self.block {
            // The drop of the last reference to the memory orders this before the pool's load.
            block.is_lent.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let block = self.block.take();
        match check_process() {
            Ok(()) => self.pool.returned.lock().extend(block),
            Err(_) => mem::forget(block),
        }
    }
}
