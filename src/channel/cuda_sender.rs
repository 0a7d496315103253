//! The worker's end of a channel from CUDA to GL.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::cuda_end::CudaEnd;
use super::delivery::InProcess;
use super::image::Image;
use crate::cuda::view::{ViewMut, readable_memory, writable_memory};
use crate::frames::monitor::deadline;
use crate::frames::{Borrowed, Counts, CudaLoan, Loan, State, Step};
use crate::interop::ImageView;
use crate::layout::{FrameLayout, Pixel, Planes};
use crate::{Element, Error, Result};

/// The end of a channel that a CUDA worker writes frames into. It is `Send`, and needs no GL context.
///
/// Its calls give [`Error::Cancelled`] once after each cancel or restart, and
/// [`Error::Disconnected`] once the GL end is gone.
pub struct CudaSender<T, V = ()> {
    loan: Option<CudaLoan<InProcess>>,
    end: CudaEnd<V>,
    element: PhantomData<T>,
}

impl<T, V> CudaSender<T, V> {
    pub(super) fn new(end: CudaEnd<V>) -> Self {
        Self { loan: None, end, element: PhantomData }
    }

    /// Borrows a free slot for work on `stream`, or gives [`Error::TimedOut`]. `Duration::MAX` waits for ever.
    ///
    /// Under `Newest` this waits only for your own earlier frames. After a cancel it waits for the restart.
    pub fn acquire(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<CudaSlot<'_, T, V>> {
        self.lend(stream, timeout, Restart::Report)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(&mut self, stream: &Arc<CudaStream>) -> Result<Option<CudaSlot<'_, T, V>>> {
        self.lend(stream, Duration::ZERO, Restart::Report)
    }

    /// [`acquire`](Self::acquire) for a frame that is already computed. A restart is left for a later
    /// call to report, and the frame is of the job that the worker knows. So a window that restarts
    /// more often than the worker finishes a frame still gets them.
    pub fn acquire_despite_restart(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<CudaSlot<'_, T, V>> {
        self.lend(stream, timeout, Restart::Ignore)?.ok_or(Error::TimedOut)
    }

    /// Sleeps until there is a new job, and returns its number; or gives [`Error::TimedOut`]. For a
    /// worker whose picture has converged. That restart gives no [`Error::Cancelled`].
    pub fn wait_for_restart(&mut self, timeout: Duration) -> Result<u64> {
        self.loan = None;
        let CudaEnd { shared, job, .. } = &self.end;
        let attempt = || {
            let state = shared.pool.lock();
            if let Err(error) = state.check_open() {
                Step::Done(Err(error))
            } else if state.description.job == job.get() || state.delivery.is_cancelled {
                Step::Sleep
            } else {
                job.set(state.description.job);
                Step::Done(Ok(job.get()))
            }
        };
        shared.pool.wait(deadline(timeout), Duration::ZERO, attempt).ok_or(Error::TimedOut)?
    }

    /// Whether work on the present job is wasted: it was cancelled, or the GL end is gone.
    pub fn is_cancelled(&self) -> bool {
        self.end.is_cancelled()
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.counts()
    }

    fn lend(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
        restart: Restart,
    ) -> Result<Option<CudaSlot<'_, T, V>>> {
        self.loan = None;
        let end = &self.end;
        let Some(loan) = end.lend(stream, timeout, || acquire(end, restart))? else {
            return Ok(None);
        };
        let memory = Borrowed::new(&mut self.loan, loan);
        Ok(Some(CudaSlot { memory, end, element: PhantomData }))
    }
}

impl<V> CudaSender<Planes, V> {
    /// The planes of the next slot, unless the GL end sets others first.
    pub fn layout(&self) -> FrameLayout {
        self.end.shared.pool.lock().description.layout.clone()
    }
}

/// What acquiring does about a restart that the worker does not know of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Restart {
    Report,
    Ignore,
}

fn acquire<V>(end: &CudaEnd<V>, restart: Restart) -> Result<Option<Loan<InProcess>>> {
    let check_job = |state: &State<InProcess>| {
        let is_live = end.job.get() >= state.first_live_job;
        if restart == Restart::Ignore && is_live { Ok(()) } else { end.report_new_job(state) }
    };
    let Some(mut loan) = end.shared.acquire(check_job)? else {
        let was_waiting =
            std::mem::replace(&mut end.shared.pool.lock().delivery.writer_waits, true);
        if !was_waiting {
            end.shared.wake();
        }
        return Ok(None);
    };
    loan.description.job = end.job.get();
    Ok(Some(loan))
}

impl<T, V> std::fmt::Debug for CudaSender<T, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CudaSender").field("job", &self.end.job).finish_non_exhaustive()
    }
}

/// A slot for a kernel to fill. Pass `&mut slot` to cudarc's `arg` and copy functions, or in a
/// channel of images take its [`image`](Self::image).
///
/// What you take of it holds an old frame or zeros, so write all of that. A plane that you never
/// take is published as zeros. Dropped unpublished, it is never shown. It stays valid memory whatever happens to the GL end.
#[derive(Debug)]
#[must_use = "a slot is shown only if it is published"]
pub struct CudaSlot<'a, T, V = ()> {
    memory: Borrowed<'a, CudaLoan<InProcess>>,
    end: &'a CudaEnd<V>,
    element: PhantomData<&'a T>,
}

impl<T, V> CudaSlot<'_, T, V> {
    /// The width and height. They follow the GL end's `resize`, so read them for each slot.
    pub fn size(&self) -> (u32, u32) {
        self.memory.description().size.into()
    }

    /// The job that it is of: the number of restarts and cancels before it was begun.
    pub fn job(&self) -> u64 {
        self.memory.description().job
    }

    /// Publishes the frame with a value of yours, and returns its sequence number, from 1.
    ///
    /// This does not wait: the frame is shown once the work queued on it has finished.
    pub fn publish(self, value: V) -> Result<u64> {
        self.end.shared.swap_value(self.memory.loan.slot, Some(value));
        self.memory.into_inner().publish().inspect_err(|error| self.end.pass_on(error))
    }
}

readable_memory!([T: Element, V] CudaSlot<'_, T, V>, T);
writable_memory!([T: Element, V] CudaSlot<'_, T, V>, T);

impl<P: Pixel, V> CudaSlot<'_, Image<P>, V> {
    /// Level 0 with all its layers, for a surface object, a copy or a conversion.
    pub fn image(&mut self) -> Result<ImageView<'_, P>> {
        ImageView::of(self.memory.image_to_write())
    }
}

impl<V> CudaSlot<'_, Planes, V> {
    /// Its planes. They follow the GL end's `set_layout`, so read them for each slot.
    pub fn layout(&self) -> &FrameLayout {
        &self.memory.description().layout
    }

    /// One plane, as elements that fit its scalar type and last dimensions. `u8` fits any.
    pub fn plane_mut<U: Element>(&mut self, name: &str) -> Result<ViewMut<'_, U>> {
        self.memory.plane_mut(name)
    }

    /// Several planes at once, as bytes, for a kernel that writes them all.
    pub fn planes_mut<const N: usize>(&mut self, names: [&str; N]) -> Result<[ViewMut<'_, u8>; N]> {
        self.memory.planes_mut(names)
    }
}
