//! The worker's end of a channel from GL to CUDA.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::cuda_end::CudaEnd;
use super::delivery::InProcess;
use super::image::Image;
use crate::cuda::view::{View, readable_memory};
use crate::frames::{Borrowed, Counts, CudaLoan, Loan};
use crate::interop::{ImageView, ReadOnly};
use crate::layout::{FrameLayout, Pixel, Planes};
use crate::{Element, Error, Result};

/// The end of a channel that a CUDA worker reads frames from. It is `Send`, and needs no GL context.
///
/// Its calls give [`Error::Cancelled`] once after each cancel or restart, and
/// [`Error::Disconnected`] once the GL end is gone and its frames have been read.
#[derive(Debug)]
pub struct CudaReceiver<T, V = ()> {
    loan: Option<CudaLoan<InProcess>>,
    end: CudaEnd<V>,
    element: PhantomData<T>,
}

impl<T, V> CudaReceiver<T, V> {
    pub(super) fn new(end: CudaEnd<V>) -> Self {
        Self { loan: None, end, element: PhantomData }
    }

    /// The next frame, for work on `stream`, or [`Error::TimedOut`]. `Duration::MAX` waits for ever.
    pub fn recv(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<CudaFrame<'_, T, V>> {
        self.lend(stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`recv`](Self::recv) without waiting.
    pub fn try_recv(&mut self, stream: &Arc<CudaStream>) -> Result<Option<CudaFrame<'_, T, V>>> {
        self.lend(stream, Duration::ZERO)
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
    ) -> Result<Option<CudaFrame<'_, T, V>>> {
        self.loan = None;
        let CudaEnd { shared, .. } = &self.end;
        let receive = || {
            shared.poll()?;
            let mut state = shared.pool.lock();
            state.check_room_to_hold(0, state.delivery.keep_limit)?;
            self.end.report_new_job(&state)?;
            Loan::receive(&shared.pool, &mut state)
        };
        let Some(loan) = self.end.lend(stream, timeout, receive)? else { return Ok(None) };
        let value = self.end.shared.take_value(loan.loan.slot)?;
        Ok(Some(CudaFrame {
            memory: Borrowed::new(&mut self.loan, loan),
            value,
            marker: PhantomData,
        }))
    }
}

/// A frame that GL has finished. Pass `&frame` to cudarc's `arg` and copy functions, or in a
/// channel of images take its [`image`](Self::image).
///
/// Drop it as soon as your work is queued; its slot is reused only after that work has finished.
/// It stays valid memory whatever happens to the GL end.
#[derive(Debug)]
pub struct CudaFrame<'a, T, V = ()> {
    memory: Borrowed<'a, CudaLoan<InProcess>>,
    value: V,
    marker: PhantomData<&'a T>,
}

impl<T, V> CudaFrame<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.memory.description().size.into()
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.memory.loan.sequence
    }

    /// The job that it is of: the number of restarts and cancels before it was begun.
    pub fn job(&self) -> u64 {
        self.memory.description().job
    }

    /// The value that it was published with.
    pub fn value(&self) -> &V {
        &self.value
    }

    /// Makes it last beyond the receiver's next call, until it is dropped, on any thread.
    ///
    /// A reader can hold as many frames as there are slots; under `Newest` two fewer, but at least
    /// two. Receiving one more gives [`Error::TooLarge`].
    pub fn keep<'any>(mut self) -> CudaFrame<'any, T, V> {
        self.memory.loan.set_kept(true);
        CudaFrame { memory: self.memory.keep(), value: self.value, marker: PhantomData }
    }
}

readable_memory!([T: Element, V] CudaFrame<'_, T, V>, T);

impl<P: Pixel, V> CudaFrame<'_, Image<P>, V> {
    /// Level 0 with all its layers, for a texture object, a copy or a conversion.
    pub fn image(&self) -> Result<ImageView<'_, P, ReadOnly>> {
        ImageView::of(&self.memory)
    }
}

impl<V> CudaFrame<'_, Planes, V> {
    /// Its planes.
    pub fn layout(&self) -> &FrameLayout {
        &self.memory.description().layout
    }

    /// One plane, as elements that fit its scalar type and last dimensions. `u8` fits any.
    pub fn plane<U: Element>(&self, name: &str) -> Result<View<'_, U>> {
        self.memory.plane(name)
    }
}
