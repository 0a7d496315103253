//! The GL thread's end of a channel from CUDA to GL.

use std::ops::Deref;
use std::time::Duration;

use super::delivery::{InProcess, Job};
use super::gl_end::GlEnd;
use super::image::Image;
use crate::frames::pool::LOCAL_READER;
use crate::frames::{Burst, Counts, Loan, Policy};
use crate::gl::{Pixel, UploadTexture};
use crate::storage::{GlBuffer, GlImage, Route};
use crate::{Element, Error, Result};

/// A ring under `Every` needs this many slots before sharing a fence among them pays.
const SLOTS_FOR_BURSTS: usize = 5;

/// The end of a channel that the GL thread takes frames from. Taking one never waits.
///
/// Call it regularly, or when woken: only then can it see that GL has finished with a slot.
/// Once the worker is gone and its frames have been taken, it gives
/// [`Error::Disconnected`].
#[derive(Debug)]
pub struct GlReceiver<T, V = ()> {
    /// The loan of the frame that is `shown`, until its slot is given back.
    loan: Option<Loan<InProcess>>,
    shown: Option<Shown<T, V>>,
    upload: Option<Upload>,
    end: GlEnd<V>,
}

#[derive(Debug)]
struct Shown<T, V> {
    buffer: GlBuffer<T>,
    size: [u32; 2],
    sequence: u64,
    value: V,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Showing {
    /// The slot goes back when the frame is dropped.
    Once,
    /// For the first time. The frame stays until there is a newer one.
    First,
    Again,
}

#[derive(Debug)]
struct Upload {
    texture: UploadTexture,
    /// The sequence number and format of what it holds.
    holds: Option<(u64, u32)>,
}

impl<T, V> GlReceiver<T, V> {
    pub(super) fn new(end: GlEnd<V>) -> Self {
        Self { loan: None, shown: None, upload: None, end }
    }

    /// The frame to draw: the next finished one, or else the same as last time. For a window that
    /// redraws at its own rate. `None` until the job's first frame.
    pub fn latest(&mut self) -> Result<Option<GlFrame<'_, T, V>>> {
        let showing = if self.advance()? { Showing::First } else { Showing::Again };
        Ok(self.frame(showing))
    }

    /// The next finished frame, if there is one. Its slot goes back as soon as it is dropped, so
    /// this is the faster way to use each frame once.
    pub fn try_recv(&mut self) -> Result<Option<GlFrame<'_, T, V>>> {
        give_back(&mut self.end, &mut self.loan);
        self.advance()?;
        Ok(self.frame(Showing::Once))
    }

    /// The frame that [`latest`](Self::latest) last gave, even after the worker is gone.
    pub fn current(&mut self) -> Option<GlFrame<'_, T, V>> {
        self.frame(Showing::Again)
    }

    /// Gives slots that the worker acquires from now on this size. Frames in flight keep theirs.
    /// On failure the old size still works. This allocates and frees, so it can wait for the GPU.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.end.resize([width, height])
    }

    /// Drops every frame of the present job, shown, in flight or being written, and starts a new job.
    ///
    /// Store the new job's parameters first: the worker loads them when it gets
    /// [`Error::Cancelled`].
    pub fn restart(&mut self) {
        self.end.start_job(Job::Running);
        self.drop_frames();
    }

    /// As [`restart`](Self::restart), but the worker gets no slot until you restart.
    pub fn cancel(&mut self) {
        self.end.start_job(Job::Cancelled);
        self.drop_frames();
    }

    /// The width and height of new slots.
    pub fn size(&self) -> (u32, u32) {
        self.end.size.into()
    }

    /// The route in use; [`Interop::why_not`](crate::Interop::why_not) says why it is no faster one.
    pub fn route(&self) -> Route {
        self.end.route
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.counts()
    }

    fn drop_frames(&mut self) {
        give_back(&mut self.end, &mut self.loan);
        self.shown = None;
        self.end.wake_if_unfinished();
    }

    /// Returns whether there is a new frame.
    fn advance(&mut self) -> Result<bool> {
        self.end.serve(|end, gl| {
            let burst = burst(end);
            end.slots.add_fence(gl, burst)?;
            end.slots.pass_fences(gl, Duration::ZERO)?;
            let received = Loan::receive(&end.shared.pool, &mut end.shared.pool.lock())?;
            let Some(loan) = received else { return Ok(false) };
            let buffer = match end.slots.begin(gl, &loan) {
                Ok(buffer) => GlBuffer::new(buffer),
                Err(error) => return Err(loan.put_back_after(error)),
            };
            let value = end.shared.take_value(loan.slot)?;
            give_back(end, &mut self.loan);
            // The loan first: dropping the old value may panic, and the slot is GL's by now.
            let loan = self.loan.insert(loan);
            self.shown = Some(Shown { buffer, size: loan.info, sequence: loan.sequence, value });
            Ok(true)
        })
    }

    fn frame(&mut self, showing: Showing) -> Option<GlFrame<'_, T, V>> {
        let Self { loan, shown, upload, end } = self;
        let shown = shown.as_ref().filter(|_| loan.is_some())?;
        Some(GlFrame { loan, shown, upload, end, showing })
    }
}

fn burst<V>(end: &GlEnd<V>) -> Burst {
    let is_long = end.options.policy == Policy::Every && end.options.slots >= SLOTS_FOR_BURSTS;
    if is_long && end.shared.pool.lock().slots.is_owed(LOCAL_READER) {
        Burst::GoesOn
    } else {
        Burst::Over
    }
}

fn give_back<V>(end: &mut GlEnd<V>, loan: &mut Option<Loan<InProcess>>) {
    if let Some(loan) = loan.take() {
        let burst = burst(end);
        end.slots.end(loan, burst);
    }
}

/// A finished frame. It is a [`GlBuffer`], for vertices or as a buffer texture with no copy; or
/// ask for an ordinary [`texture`](Self::texture). In a channel of images, take its
/// [`image`](Self::image).
#[derive(Debug)]
pub struct GlFrame<'a, T, V = ()> {
    loan: &'a mut Option<Loan<InProcess>>,
    shown: &'a Shown<T, V>,
    upload: &'a mut Option<Upload>,
    end: &'a mut GlEnd<V>,
    showing: Showing,
}

impl<T, V> GlFrame<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.shown.size.into()
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.shown.sequence
    }

    /// The value that it was published with.
    pub fn value(&self) -> &V {
        &self.shown.value
    }

    /// Whether this is the first time that it is given out.
    pub fn is_new(&self) -> bool {
        self.showing != Showing::Again
    }
}

impl<P: Pixel, V> GlFrame<'_, Image<P>, V> {
    /// The very texture that the worker wrote.
    pub fn image(&self) -> Result<GlImage<'_, P>> {
        GlImage::new(&self.shown.buffer.storage)
    }
}

impl<T: Element, V> GlFrame<'_, T, V> {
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
            upload.texture.upload(gl, self.shown.buffer.object(), self.shown.size, P::FORMAT)?;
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

impl<T, V> Drop for GlReceiver<T, V> {
    fn drop(&mut self) {
        // Not straight back to the pool: the worker must not get a slot that GL may still read.
        give_back(&mut self.end, &mut self.loan);
    }
}

impl<T, V> Drop for GlFrame<'_, T, V> {
    fn drop(&mut self) {
        if self.showing == Showing::Once {
            give_back(self.end, self.loan);
            self.end.wake_if_unfinished();
        }
    }
}
