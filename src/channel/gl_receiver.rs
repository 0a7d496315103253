//! The GL thread's end of a channel from CUDA to GL.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Duration;

use super::Counts;
use super::gl_end::GlEnd;
use super::state::{READER, Taken};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::gl::format::Pixel;
use crate::gl::transfer::UploadTexture;
use crate::interop::Route;
use crate::interop::gl_buffer::GlBuffer;

/// The end of a channel that the GL thread takes frames from. Taking one never waits.
///
/// Call it regularly, or when woken: only then can it see that GL has finished with a slot.
/// Once the worker is gone and its frames have been taken, it gives
/// [`Error::Disconnected`].
#[derive(Debug)]
pub struct GlReceiver<T, V = ()> {
    /// Taken from the ring, but not yet handed to GL, because of an error.
    arriving: Option<Taken<V>>,
    shown: Option<Shown<T, V>>,
    upload: Option<Upload>,
    end: GlEnd<T, V>,
}

#[derive(Debug)]
struct Shown<T, V> {
    taken: Taken<V>,
    buffer: GlBuffer<T>,
    is_retired: Cell<bool>,
}

#[derive(Debug)]
struct Upload {
    texture: UploadTexture,
    /// The sequence number and format of what it holds.
    holds: Option<(u64, u32)>,
}

impl<T: Element, V> GlReceiver<T, V> {
    pub(super) fn new(end: GlEnd<T, V>) -> Self {
        Self { arriving: None, shown: None, upload: None, end }
    }

    /// The frame to draw: the next finished one, or else the same as last time. For a window that
    /// redraws at its own rate. `None` until the job's first frame.
    pub fn latest(&mut self) -> Result<Option<GlFrame<'_, T, V>>> {
        let is_new = self.advance()?;
        Ok(self.frame(is_new, true))
    }

    /// The next finished frame, if there is one. Its slot goes back as soon as it is dropped, so
    /// this is the faster way to use each frame once.
    pub fn try_recv(&mut self) -> Result<Option<GlFrame<'_, T, V>>> {
        self.retire();
        let is_new = self.advance()?;
        Ok(self.frame(is_new, false))
    }

    /// The frame that [`latest`](Self::latest) last gave, even after the worker is gone.
    pub fn current(&mut self) -> Option<GlFrame<'_, T, V>> {
        self.frame(false, true)
    }

    /// Gives slots that the worker acquires from now on this size. Frames in flight keep theirs.
    /// On failure the old size still works. This allocates, so it can wait for the GPU.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.end.resize([width, height])
    }

    /// Drops every frame of the present job, shown, in flight or being written, and starts a new job.
    ///
    /// Store the new job's parameters first: the worker loads them when it gets
    /// [`Error::Cancelled`].
    pub fn restart(&mut self) {
        self.end.set_job(false);
        self.drop_frames();
    }

    /// As [`restart`](Self::restart), but the worker gets no slot until you restart.
    pub fn cancel(&mut self) {
        self.end.set_job(true);
        self.drop_frames();
    }

    /// The width and height of new slots.
    pub fn size(&self) -> (u32, u32) {
        self.end.size()
    }

    /// The route in use; [`Interop::why_not`](crate::Interop::why_not) says why it is no faster one.
    pub fn route(&self) -> Route {
        self.end.route()
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.shared().state.lock().ring.counts()
    }

    fn drop_frames(&mut self) {
        if let Some(taken) = self.arriving.take() {
            self.end.fence(taken.slot, taken.storage);
        }
        self.retire();
        wake_if_unfinished(&self.end);
    }

    /// Returns whether there is a new frame.
    fn advance(&mut self) -> Result<bool> {
        let interop = self.end.interop.clone();
        let gl = interop.enter()?;
        self.end.pass_fences(gl, Duration::ZERO)?;
        if self.arriving.is_none() {
            let mut state = self.end.shared().state.lock();
            state.finish_cuda_frames()?;
            state.check_more_to_come()?;
            self.arriving = state.take();
        }
        let mut is_new = false;
        if let Some(arriving) = &self.arriving {
            let half = self.end.half(&arriving.storage)?;
            // SAFETY: the ring gives out a frame only after its `done` has passed.
            unsafe { half.to_gl(gl, true) }?;
            let buffer = GlBuffer::new(half.storage());
            self.retire();
            self.shown = self.arriving.take().map(|taken| Shown {
                taken,
                buffer,
                is_retired: Cell::new(false),
            });
            is_new = true;
        }
        wake_if_unfinished(&self.end);
        Ok(is_new)
    }

    fn retire(&mut self) {
        if let Some(shown) = self.shown.take() {
            shown.retire(&mut self.end);
        }
    }

    fn frame(&mut self, is_new: bool, is_kept: bool) -> Option<GlFrame<'_, T, V>> {
        let shown = self.shown.as_ref().filter(|shown| !shown.is_retired.get())?;
        Some(GlFrame { shown, upload: &mut self.upload, end: &mut self.end, is_new, is_kept })
    }
}

impl<T, V> Shown<T, V> {
    fn retire(&self, end: &mut GlEnd<T, V>) {
        if !self.is_retired.replace(true) {
            end.fence(self.taken.slot, self.taken.storage.clone());
        }
    }
}

/// Asks for another call if a frame or the worker's end is still to be seen, or if the worker waits
/// for one of our fences.
fn wake_if_unfinished<T, V>(end: &GlEnd<T, V>) {
    if end.shared().options.wake.is_some() {
        let state = end.shared().state.lock();
        let is_unfinished = state.ring.next(READER).is_some()
            || state.check_more_to_come().is_err()
            || state.worker_waits && end.has_fences();
        drop(state);
        if is_unfinished {
            end.shared().wake();
        }
    }
}

/// A finished frame. It is a [`GlBuffer`], for vertices or as a buffer texture with no copy; or
/// ask for an ordinary [`texture`](Self::texture).
#[derive(Debug)]
pub struct GlFrame<'a, T, V = ()> {
    shown: &'a Shown<T, V>,
    upload: &'a mut Option<Upload>,
    end: &'a mut GlEnd<T, V>,
    is_new: bool,
    is_kept: bool,
}

impl<T: Element, V> GlFrame<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.shown.taken.storage.size.into()
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.shown.taken.sequence
    }

    /// The value that it was published with.
    pub fn value(&self) -> &V {
        &self.shown.taken.value
    }

    /// Whether this is the first time that it is given out.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// The frame as a `GL_TEXTURE_2D`, uploaded on the GPU once for each new frame. The buffer's
    /// first row is the texture's row 0. Its plain name is `texture.0.get()`.
    ///
    /// The receiver has one such texture. It keeps its name, through resizes too, and its contents
    /// until the next upload, so it can be drawn after the frame is dropped. The receiver deletes
    /// it; drop the receiver before a toolkit that you gave the name to does the same.
    pub fn texture<P: Pixel<Element = T>>(&mut self) -> Result<glow::Texture> {
        let gl = self.shown.buffer.enter()?;
        let wanted = Some((self.sequence(), P::GL_FORMAT));
        let upload = match self.upload {
            Some(upload) => upload,
            None => self.upload.insert(Upload { texture: UploadTexture::new(gl)?, holds: None }),
        };
        if upload.holds.is_some() && !upload.texture.object.exists(gl) {
            let (name, registered) = (upload.texture.object.name(), "a channel's texture".into());
            return Err(Error::StorageChanged { name, registered, found: "deleted".into() });
        } else if upload.holds != wanted {
            upload.holds = None;
            upload.texture.upload(
                gl,
                self.shown.buffer.object(),
                self.shown.taken.storage.size,
                P::FORMAT,
            )?;
            upload.holds = wanted;
        }
        Ok(glow::NativeTexture(upload.texture.object.id()))
    }
}

impl<T, V> Deref for GlFrame<'_, T, V> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        &self.shown.buffer
    }
}

impl<T, V> Drop for GlFrame<'_, T, V> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.shown.retire(self.end);
            wake_if_unfinished(self.end);
        }
    }
}
