//! What the GL end of a channel does in either direction: it owns the storage and the job.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::{READER, Shared, SlotState, State, Storage};
use super::{ChannelOptions, Policy};
use crate::cuda::stream::PrivateStream;
use crate::element::{Element, element_count};
use crate::error::{Error, Result};
use crate::gl::context::Gl;
use crate::gl::fence::Fence;
use crate::interop::exchange::GlHalf;
use crate::interop::{Interop, Route};
use crate::ring::Ring;
use crate::ring::monitor::Monitor;

const MAX_SLOTS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Cuda,
    Gl,
}

/// Makes and keeps the GL halves of the slots, those of earlier sizes included.
#[derive(Debug)]
struct Pool {
    halves: Vec<GlHalf>,
    stream: Rc<PrivateStream>,
    route: Route,
    writer: Writer,
}

impl Pool {
    /// All of them, on the writer's side, or none.
    fn add<T>(&mut self, interop: &Interop, size: [u32; 2], count: usize) -> Result<Vec<Storage>> {
        let (gl, bytes) = (interop.enter()?, element_count::<T>(&size)? * size_of::<T>());
        let new =
            (0..count).map(|_| GlHalf::new(gl, interop.cuda(), self.route, bytes, &self.stream));
        let new = new.collect::<Result<Vec<_>>>()?;
        if self.writer == Writer::Cuda {
            // SAFETY: nothing has used them yet.
            new.iter().try_for_each(|half| unsafe { half.to_cuda(gl, false) })?;
        }
        let storages =
            new.iter().map(|half| Storage { memory: half.cuda().clone(), size }).collect();
        self.halves.extend(new);
        Ok(storages)
    }
}

/// A slot that GL has finished with once its fence passes, or if it has none, any later one.
#[derive(Debug)]
struct Fenced {
    slot: usize,
    storage: Storage,
    fence: Option<Fence>,
    since: Instant,
}

/// In a longer ring under `Every`, frames that come in a burst share one fence. Their slots then go
/// back together, and the GPU switches between CUDA and GL once for the burst, not once a frame.
const SLOTS_FOR_BURSTS: usize = 5;
/// A frame that takes longer than this to follow is not part of the burst.
const BURST_GAP: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub(super) struct GlEnd<T, V> {
    pub interop: Interop,
    shared: Arc<Shared<V>>,
    fenced: VecDeque<Fenced>,
    pool: Pool,
    size: [u32; 2],
    element: PhantomData<T>,
}

impl<T: Element, V> GlEnd<T, V> {
    pub(super) fn new(
        interop: &Interop,
        size: [u32; 2],
        options: ChannelOptions,
        writer: Writer,
    ) -> Result<Self> {
        let ChannelOptions { policy, slots, .. } = options;
        policy.check_slots(slots, MAX_SLOTS)?;
        let route = interop.fastest_route()?;
        let mut pool = Pool {
            halves: Vec::new(),
            stream: Rc::new(PrivateStream::new(interop.cuda())?),
            route,
            writer,
        };
        let storages = pool.add::<T>(interop, size, slots)?;
        // The writer needs two slots to keep one finished frame on offer while it writes the next.
        let mut ring = Ring::new(policy, slots, (slots - 2).max(2));
        ring.add_reader(READER);
        let slots = storages.into_iter().map(|storage| SlotState {
            storage,
            resized: None,
            value: None,
            returned: false,
        });
        let state = State {
            ring,
            slots: slots.collect(),
            job: 0,
            is_cancelled: false,
            worker_waits: false,
            closed: None,
        };
        let shared = Arc::new(Shared { state: Monitor::new(state), options });
        Ok(Self {
            interop: interop.clone(),
            shared,
            fenced: VecDeque::new(),
            pool,
            size,
            element: PhantomData,
        })
    }

    pub(super) fn resize(&mut self, size: [u32; 2]) -> Result<()> {
        if size == self.size {
            return Ok(());
        }
        let storages = self.pool.add::<T>(&self.interop, size, self.shared.options.slots)?;
        self.size = size;
        let mut state = self.shared.state.lock();
        for (index, storage) in storages.into_iter().enumerate() {
            let is_free = state.ring.is_free(index);
            let slot = &mut state.slots[index];
            slot.resized = (!is_free).then(|| storage.clone());
            if is_free {
                slot.storage = storage;
            }
        }
        drop(state);
        self.free_old_storage();
        Ok(())
    }
}

impl<T, V> GlEnd<T, V> {
    pub(super) fn shared(&self) -> &Arc<Shared<V>> {
        &self.shared
    }

    pub(super) fn route(&self) -> Route {
        self.pool.route
    }

    pub(super) fn size(&self) -> (u32, u32) {
        self.size.into()
    }

    pub(super) fn half(&self, storage: &Storage) -> Result<&GlHalf> {
        let half = self.pool.halves.iter().find(|half| Arc::ptr_eq(half.cuda(), &storage.memory));
        half.ok_or(Error::Disconnected { panicked: false })
    }

    pub(super) fn set_job(&self, is_cancelled: bool) {
        self.shared.state.update(|state| {
            state.job += 1;
            state.is_cancelled = is_cancelled;
            state.ring.discard();
        });
    }

    /// The slot goes to CUDA once GL's commands so far have finished.
    pub(super) fn fence(&mut self, slot: usize, storage: Storage) {
        // If it cannot be made now, `pass_fences` tries again and reports.
        let fence = (!self.is_in_burst())
            .then(|| self.interop.context().current().and_then(Fence::new).ok());
        self.fenced.push_back(Fenced {
            slot,
            storage,
            fence: fence.flatten(),
            since: Instant::now(),
        });
    }

    fn is_in_burst(&self) -> bool {
        let ChannelOptions { policy, slots, .. } = self.shared.options;
        self.pool.writer == Writer::Cuda
            && policy == Policy::Every
            && slots >= SLOTS_FOR_BURSTS
            && self.shared.state.lock().ring.is_owed(READER)
    }

    pub(super) fn has_fences(&self) -> bool {
        !self.fenced.is_empty()
    }

    /// Hands CUDA each slot whose fence has passed, waiting for at most `timeout` for the first.
    pub(super) fn pass_fences(&mut self, gl: Gl<'_>, mut timeout: Duration) -> Result<()> {
        let is_due = |last: &Fenced| {
            last.fence.is_none() && (last.since.elapsed() > BURST_GAP || !self.is_in_burst())
        };
        if self.fenced.back().is_some_and(is_due)
            && let Some(last) = self.fenced.back_mut()
        {
            last.fence = Some(Fence::new(gl)?);
        }
        while let Some((first, fence)) =
            self.fenced.front().zip(self.fenced.iter().find_map(|later| later.fence.as_ref()))
        {
            if !fence.passed(gl, std::mem::take(&mut timeout))? {
                break;
            }
            let (slot, storage) = (first.slot, first.storage.clone());
            // SAFETY: the ring gave GL this slot after CUDA's work on it, and CUDA gets it only below.
            unsafe { self.half(&storage)?.to_cuda(gl, self.pool.writer == Writer::Gl) }?;
            self.fenced.pop_front();
            self.shared.state.update(|state| match self.pool.writer {
                Writer::Cuda => drop(state.ring.release(READER, slot)),
                Writer::Gl => state.ring.finish(slot),
            });
        }
        self.free_old_storage();
        Ok(())
    }

    /// Frees storage of earlier sizes that nobody refers to, if that needs no waiting.
    fn free_old_storage(&mut self) {
        if self.pool.halves.len() > self.shared.options.slots {
            self.pool.halves.retain(|half| {
                Arc::strong_count(half.cuda()) > 1 || !half.cuda().done().is_done().unwrap_or(true)
            });
        }
    }
}

impl<T, V> Drop for GlEnd<T, V> {
    fn drop(&mut self) {
        self.shared.state.update(State::close);
    }
}
