//! The GL thread's end of a channel from CUDA to GL.

use super::gl_display::GlDisplay;
use super::gl_end::GlEnd;
use super::gl_frame::{GlFrame, Showing};
use crate::frames::Counts;
use crate::layout::{FrameLayout, Planes};
use crate::storage::Route;
use crate::{Error, Result};

/// The end of a channel that the GL thread takes frames from. Taking one does not wait for the worker.
///
/// Call it regularly, or when woken: only then can it see that GL has finished with a slot.
#[derive(Debug)]
pub struct GlReceiver<T, V = ()> {
    display: GlDisplay<T, V>,
}

impl<T, V> GlReceiver<T, V> {
    pub(super) fn new(end: GlEnd<V>) -> Self {
        Self { display: GlDisplay::new(end) }
    }

    /// The frame to draw: the next finished one, or else the same as last time. For a window that
    /// redraws at its own rate. `None` until the first frame.
    ///
    /// A worker that has finished leaves its last frame here. One that panicked, or left no frame,
    /// gives [`Error::Disconnected`].
    pub fn latest(&mut self) -> Result<Option<GlFrame<'_, T, V>>> {
        let showing = match self.display.advance() {
            Ok(true) => Showing::First,
            Ok(false) => Showing::Again,
            Err(Error::Disconnected { panicked: false }) if self.display.has_frame() => {
                Showing::Again
            }
            Err(error) => return Err(error),
        };
        Ok(GlFrame::of(&mut self.display, showing))
    }

    /// The next finished frame, if there is one. Its slot goes back as soon as it is dropped, so
    /// this is the faster way to use each frame once.
    ///
    /// Once the worker is gone and its frames have been taken, this gives [`Error::Disconnected`].
    pub fn try_recv(&mut self) -> Result<Option<GlFrame<'_, T, V>>> {
        self.display.give_back();
        self.display.advance()?;
        Ok(GlFrame::of(&mut self.display, Showing::Once))
    }

    /// The frame that [`latest`](Self::latest) last gave, whatever has become of the worker.
    pub fn current(&mut self) -> Option<GlFrame<'_, T, V>> {
        GlFrame::of(&mut self.display, Showing::Again)
    }

    /// Whether no new frame will come: the worker is gone, and its frames have been taken.
    pub fn is_finished(&self) -> bool {
        self.display.end.shared.pool.lock().check_more_to_come().is_err()
    }

    /// Gives slots that the worker acquires from now on this size. Frames in flight keep theirs.
    /// On failure the old size still works. This allocates and frees, so it can wait for the GPU.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.display.end.resize(width, height)
    }

    /// Starts a new job. Until that has a frame, the old job's newest is shown, so a window is never
    /// blank during a drag. [`GlFrame::job`] tells them apart.
    ///
    /// Store the new job's parameters first: the worker loads them when it gets [`Error::Cancelled`].
    pub fn restart(&mut self) {
        self.display.end.restart();
    }

    /// Drops every frame, whether shown, in flight or being written. The worker gets
    /// [`Error::Cancelled`], and then no slot until you [`restart`](Self::restart).
    pub fn cancel(&mut self) {
        self.display.end.cancel();
        self.display.give_back();
        self.display.shown = None;
        self.display.end.wake_if_unfinished();
    }

    /// The present job: the number of restarts and cancels so far.
    pub fn job(&self) -> u64 {
        self.display.end.description().job
    }

    /// The width and height of new slots.
    pub fn size(&self) -> (u32, u32) {
        self.display.end.description().size.into()
    }

    /// The route in use; [`Interop::why_not`](crate::Interop::why_not) says why it is no faster one.
    pub fn route(&self) -> Route {
        self.display.end.route
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.display.end.counts()
    }
}

impl<V> GlReceiver<Planes, V> {
    /// Gives slots that the worker acquires from now on these planes, as [`resize`](Self::resize) gives other channels a size.
    pub fn set_layout(&mut self, layout: &FrameLayout) -> Result<()> {
        self.display.end.set_layout(layout)
    }
}
