//! The memory of the tensors that go out.
//!
//! A library may let go of a tensor on any thread, with its work still queued, and after its stream
//! is gone. So letting go calls no driver. The memory is used again once each stream that it was
//! lent to has been seen again, alive, and an event on that stream covers its work.

use std::sync::{Arc, LazyLock, Mutex};

use cuda_gl_interop::cudarc::driver::sys::{self, CUresult, CUstream};
use cuda_gl_interop::cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};

use crate::device::{Device, check_process, lock};
use crate::error::Result;

/// Beyond this, and a few of the largest size in use, idle memory is freed.
const IDLE_BYTES: usize = 256 << 20;
/// A smaller block counts as this much, so that the list of idle ones stays short.
const LEAST_WEIGHT: usize = 64 << 10;

/// A handle would not do: a new stream gets a destroyed one's, while that one's work is still queued.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamKey {
    /// Also for a per-thread stream, since the legacy one waits for each of those.
    Legacy,
    Id(u64),
    /// Its library does not say where it works, or the driver gives no id. It is never seen again.
    Unknown,
}

impl StreamKey {
    fn of(stream: &CudaStream) -> Self {
        type GetId = unsafe extern "C" fn(CUstream, &mut u64) -> CUresult;
        // CUDA 12.0 added it, and cudarc's own wrapper panics on an older driver.
        static GET_ID: LazyLock<Option<GetId>> = LazyLock::new(|| {
            // SAFETY: a stream exists, so the driver is loaded. This is the function's signature.
            unsafe { sys::culib().get::<GetId>(b"cuStreamGetId").ok().map(|symbol| *symbol) }
        });
        const PER_THREAD_HANDLE: usize = 2;
        if stream.cu_stream() as usize <= PER_THREAD_HANDLE {
            return Self::Legacy;
        }
        let mut id = 0;
        // SAFETY: the stream is alive.
        match GET_ID.map(|get_id| unsafe { get_id(stream.cu_stream(), &mut id) }) {
            Some(CUresult::CUDA_SUCCESS) => Self::Id(id),
            _ => Self::Unknown,
        }
    }
}

struct Block {
    pointer: u64,
    bytes: usize,
    /// Covers all work on it, except on the streams in `lent_to`.
    done: CudaEvent,
    lent_to: Vec<StreamKey>,
}

impl Block {
    fn weight(&self) -> usize {
        self.bytes.max(LEAST_WEIGHT)
    }
}

/// Whether work on new memory may have to wait for that of its last tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    InOrder,
    OnlyIdle,
}

pub struct Pool {
    cuda: Arc<CudaContext>,
    /// The oldest first.
    returned: Mutex<Vec<Block>>,
}

impl Pool {
    pub fn new(cuda: &Arc<CudaContext>) -> Self {
        Self { cuda: cuda.clone(), returned: Mutex::default() }
    }

    /// Takes note of a stream that is alive.
    fn see(&self, stream: &CudaStream) -> Result<StreamKey> {
        let (key, legacy) = (StreamKey::of(stream), self.cuda.default_stream());
        let stream = match key {
            StreamKey::Legacy => &legacy,
            StreamKey::Id(_) => stream,
            StreamKey::Unknown => return Ok(key),
        };
        for block in lock(&self.returned).iter_mut().filter(|it| it.lent_to.contains(&key)) {
            stream.wait(&block.done).and_then(|()| block.done.record(stream))?;
            block.lent_to.retain(|&other| other != key);
        }
        Ok(key)
    }

    fn take(&self, bytes: usize, stream: &CudaStream, reuse: Reuse) -> Result<Block> {
        let bytes = if bytes < 1 << 20 {
            bytes.next_power_of_two()
        } else {
            bytes.next_multiple_of(1 << 20)
        };
        self.see(stream)?;
        let largest = lock(&self.returned).iter().map(|block| block.bytes).fold(bytes, usize::max);
        self.trim(IDLE_BYTES.saturating_add(largest.saturating_mul(4)))?;
        let fits = |block: &Block| {
            block.bytes == bytes
                && block.lent_to.is_empty()
                && (reuse == Reuse::InOrder || block.done.is_complete())
        };
        let mut returned = lock(&self.returned);
        if let Some(index) = returned.iter().position(fits) {
            stream.wait(&returned[index].done)?;
            return Ok(returned.remove(index));
        }
        drop(returned);
        let done = self.cuda.new_event(None)?;
        // SAFETY: the context is current, and the tensor's maker writes all of the memory.
        let allocate = || unsafe { result::malloc_sync(bytes) };
        let pointer = match allocate() {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                self.trim(0).map(|()| allocate())??
            }
            allocated => allocated?,
        };
        Ok(Block { pointer, bytes, done, lent_to: Vec::new() })
    }

    /// If more than `most` bytes are idle, frees the older half. That waits for the whole context.
    pub fn trim(&self, most: usize) -> Result<()> {
        let mut returned = lock(&self.returned);
        let mut bytes: usize = returned.iter().map(Block::weight).sum();
        if bytes <= most {
            return Ok(());
        }
        let is_too_much = |block: &&Block| (bytes > most / 2, bytes -= block.weight()).0;
        let count = returned.iter().take_while(is_too_much).count();
        let freed: Vec<_> = returned.drain(..count).collect();
        drop(returned);
        self.cuda.synchronize()?;
        // SAFETY: no tensor has them, and all work has finished.
        freed.iter().try_for_each(|block| Ok(unsafe { result::free_sync(block.pointer) }?))
    }
}

/// Dropping it is safe on any thread, at any time.
pub struct Memory {
    pub pointer: u64,
    /// `Some` until the drop.
    block: Mutex<Option<Block>>,
    pool: &'static Pool,
}

impl Memory {
    /// `fill` gets the address, and writes all of it in the order of `stream`.
    pub fn new(
        device: &'static Device,
        bytes: usize,
        (stream, reuse): (&CudaStream, Reuse),
        fill: impl FnOnce(u64) -> Result<()>,
    ) -> Result<Self> {
        let mut block = device.pool.take(bytes, stream, reuse)?;
        let (pointer, filled) = (block.pointer, fill(block.pointer));
        let recorded =
            block.done.record(stream).inspect_err(|_| block.lent_to.push(StreamKey::Unknown));
        let memory = Self { pointer, block: Mutex::new(Some(block)), pool: &device.pool };
        filled.and(recorded.map_err(Into::into)).map(|()| memory)
    }

    /// Orders `stream` after the filling. `None` is a stream that the library keeps to itself.
    pub fn lend(&self, stream: Option<&CudaStream>) -> Result<()> {
        let key = stream.map_or(Ok(StreamKey::Unknown), |stream| self.pool.see(stream))?;
        let mut block = lock(&self.block);
        let Some(block) = block.as_mut() else { return Ok(()) };
        stream.map(|stream| stream.wait(&block.done)).transpose()?;
        block.lent_to.extend(Some(key).filter(|key| !block.lent_to.contains(key)));
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let block = self.block.get_mut().ok().and_then(Option::take);
        match check_process() {
            Ok(()) => lock(&self.pool.returned).extend(block),
            Err(_) => std::mem::forget(block),
        }
    }
}
