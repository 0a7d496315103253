//! An export with no element type: its pool, its threads, and its one way to wait.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;

use super::address::Address;
use super::exit::finish_at_exit;
use super::identity::Identity;
use super::listener::{Admission, Listener};
use super::options::ExportOptions;
use super::server::{FRAMES_PER_READER, MOST_HELD, Server};
use super::serving_thread::ServingThread;
use super::slot_memory::SlotMemory;
use super::wire::{FRAMES_VERSION, Secret, Terms};
use crate::Result;
use crate::cuda::PrivateStream;
use crate::cuda::context::log_failure;
use crate::frames::monitor::{POLL_INTERVAL, deadline, time_left};
use crate::frames::{Description, Loan, Policy, Pool, Rendered, Ring, State, Watcher};
use crate::storage::FreesTargets;
use crate::sys::events::{Events, Signal};
use crate::sys::socket;

/// An export that never waits asks the driver for no more callbacks than this, since asking waits
/// once some 56 are queued. Its serving thread sees the other frames finish.
const MOST_CALLBACKS: usize = 8;

/// What the export's owner and its serving thread both use.
#[derive(Debug)]
pub(super) struct Shared {
    pub rendered: Rendered<Server>,
    pub watcher: Arc<Watcher<Server>>,
    pub pool: Arc<Pool<Server>>,
    pub options: ExportOptions,
    /// Raised when another thread has changed the pool.
    changed: Arc<Signal>,
}

impl Shared {
    /// One round of the serving thread. What fails is tried again in the next.
    fn serve_on_thread(&self) {
        self.rendered.poll();
        if !self.options.waits {
            log_failure(self.watcher.watch());
        }
        self.pool.update(|State { delivery, slots, .. }| delivery.serve(slots));
        self.changed.raise();
    }

    /// Has the serving thread look at a frame that was just published, if no callback will.
    pub(super) fn update_alarm(&self) {
        let State { delivery, slots, .. } = &mut *self.pool.lock();
        delivery.update_alarm(slots);
    }
}

#[derive(Debug)]
pub(super) struct Exporter {
    thread: Option<ServingThread>,
    pub memory: SlotMemory,
    pub shared: Arc<Shared>,
    /// Readable when the owner should call.
    pub events: Arc<Events>,
    /// For work of the export's own, which must not wait behind the application's kernels.
    pub idle_stream: Arc<PrivateStream>,
    process: u32,
    /// After all that has the slots' memory.
    _frees_targets: FreesTargets,
}

impl Exporter {
    pub(super) fn new(
        cuda: &Arc<CudaContext>,
        address: &Address,
        identity: Identity,
        options: ExportOptions,
    ) -> Result<Self> {
        options.check()?;
        let ExportOptions { policy, slots, has_thread, waits, .. } = options;
        let hold_limit = if policy == Policy::Newest { MOST_HELD } else { slots };
        let admission = Admission {
            version: FRAMES_VERSION,
            identity,
            secret: Secret::default(),
            terms: Terms { policy, hold_limit },
        };
        let listener = Listener::open(address, admission)?;
        let sockets = listener.events.clone();
        let owners = has_thread.then(Events::new).transpose()?;
        let server = Server::new(listener, options, owners.clone());
        let pool = State::pool(Ring::new(policy, 0, FRAMES_PER_READER), server);
        finish_at_exit(&pool);

        let changed = Signal::new()?;
        let signal = changed.clone();
        let most_queued = if waits { usize::MAX } else { MOST_CALLBACKS };
        let watcher =
            Watcher::new(&pool, PrivateStream::new(cuda)?, most_queued, move || signal.raise());
        let idle_stream = PrivateStream::new(cuda)?;
        let rendered = Rendered::new(slots);
        let shared = Arc::new(Shared { rendered, watcher, pool, options, changed });

        let theirs = shared.clone();
        let serve = move || {
            theirs.serve_on_thread();
            ControlFlow::Continue(())
        };
        let start = || ServingThread::start("cuda-gl-export", sockets.clone(), serve);
        Ok(Self {
            thread: has_thread.then(start).transpose()?,
            memory: SlotMemory::new(cuda, &options),
            shared,
            events: owners.unwrap_or(sockets),
            idle_stream,
            process: std::process::id(),
            _frees_targets: FreesTargets,
        })
    }

    /// A slot for such a frame, or `None` at the time-out. It may have no memory yet.
    pub(super) fn acquire(
        &mut self,
        description: &Description,
        timeout: Duration,
    ) -> Result<Option<Loan<Server>>> {
        let Shared { pool, options, .. } = &*self.shared;
        let mut removed = Vec::new();
        let acquired = self.wait(timeout, Duration::ZERO, || {
            pool.poll_cuda()?;
            let state = &mut *pool.lock();
            removed.extend(state.delivery.fit_ring(&mut state.slots));
            state.description.clone_from(description);
            let loan = match Loan::acquire(pool, state)? {
                None if !options.waits => Loan::acquire_unfinished(pool, state),
                loan => loan,
            };
            Ok(loan.map(|loan| (state.slots[loan.slot].is_retired, loan)))
        });
        for slot in removed {
            self.memory.discard(slot.memory, slot.is_retired);
        }
        let Some((is_retired, mut loan)) = acquired? else { return Ok(None) };
        self.memory.fit(&mut loan, is_retired);
        Ok(Some(loan))
    }

    /// Serves the readers, and returns how many there are.
    pub(super) fn readers(&self) -> usize {
        let State { delivery, slots, .. } = &mut *self.shared.pool.lock();
        delivery.serve_for_owner(slots);
        delivery.readers()
    }

    /// Returns whether there were that many within the time-out.
    pub(super) fn wait_for_readers(&self, count: usize, timeout: Duration) -> Result<bool> {
        let has_enough = || Ok((self.shared.pool.lock().delivery.readers() >= count).then_some(()));
        Ok(self.wait(timeout, Duration::ZERO, has_enough)?.is_some())
    }

    /// Returns whether every published frame was finished within the time-out.
    pub(super) fn flush(&self, timeout: Duration) -> Result<bool> {
        let Shared { pool, rendered, .. } = &*self.shared;
        let is_finished = || {
            pool.poll_cuda()?;
            let state = pool.lock();
            state.check_open()?;
            Ok((!state.slots.has_pending()).then_some(()))
        };
        Ok(self.wait(timeout, rendered.spin(), is_finished)?.is_some())
    }

    /// Serves the readers until `attempt` gives something. For the first `spin` it does not sleep.
    fn wait<R>(
        &self,
        timeout: Duration,
        spin: Duration,
        mut attempt: impl FnMut() -> Result<Option<R>>,
    ) -> Result<Option<R>> {
        let Shared { rendered, changed, .. } = &*self.shared;
        let start = Instant::now();
        let deadline = deadline(timeout);
        loop {
            rendered.poll();
            self.readers();
            let result = attempt()?;
            let left = time_left(deadline);
            if result.is_some() || left.is_zero() {
                return Ok(result);
            }
            if start.elapsed() < spin {
                std::thread::yield_now();
            } else {
                let limit = if rendered.is_empty() { left } else { left.min(POLL_INTERVAL) };
                socket::wait([&self.events, changed], limit)?;
                changed.take();
            }
        }
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // A forked child would take the parent's events, or wait for a lock of a thread that it lacks.
        if self.process != std::process::id() {
            return;
        }
        self.thread = None;
        let Shared { pool, rendered, .. } = &*self.shared;
        log_failure(rendered.flush_or_withdraw(pool));
        let slots = pool.lock().slots.len();
        for slot in 0..slots {
            let memory = pool.lock().slots[slot].memory.clone();
            match memory.map_or(Ok(()), |memory| memory.done.finish()) {
                Ok(()) => pool.update(|state| state.end_cuda_work(slot)),
                // A frame whose work failed is half written, and stays undelivered.
                Err(error) => log_failure(Err(error)),
            }
        }
        // A reader that has only just greeted us gets the frames too.
        self.readers();
    }
}
