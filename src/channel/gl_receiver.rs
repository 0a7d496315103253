//! The GL thread's end of a channel from CUDA to GL.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use super::delivery::{Extent, InProcess, Job, Wake};
use super::gl_end::GlEnd;
use super::image::Image;
use super::uploads::{Picture, Uploads};
use crate::frames::pool::LOCAL_READER;
use crate::frames::{Burst, Counts, Loan, Policy};
use crate::gl::buffer;
use crate::layout::Pixel;
use crate::layout::element::zeroed;
use crate::layout::frame::{FrameLayout, Planes};
use crate::storage::{GlBuffer, GlImage, Route};
use crate::{Element, Result};

/// A ring under `Every` needs this many slots before sharing a fence among them pays.
const SLOTS_FOR_BURSTS: usize = 5;

/// The end of a channel that the GL thread takes frames from. Taking one never waits.
///
/// Call it regularly, or when woken: only then can it see that GL has finished with a slot.
/// Once the worker is gone and its frames have been taken, it gives
/// [`Error::Disconnected`](crate::Error::Disconnected).
#[derive(Debug)]
pub struct GlReceiver<T, V = ()> {
    /// The loan of the frame that is `shown`, until its slot is given back.
    loan: Option<Loan<InProcess>>,
    shown: Option<Shown<T, V>>,
    uploads: Uploads,
    dropped: Rc<Dropped>,
    end: GlEnd<V>,
}

/// The loans of kept frames that have been dropped, until the receiver puts a fence behind them.
type Dropped = RefCell<Vec<Loan<InProcess>>>;

#[derive(Debug)]
struct Shown<T, V> {
    buffer: GlBuffer<T>,
    extent: Extent,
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

impl<T, V> GlReceiver<T, V> {
    pub(super) fn new(end: GlEnd<V>) -> Self {
        Self { loan: None, shown: None, uploads: Uploads::default(), dropped: Rc::default(), end }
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
        self.end.resize(Extent::of_size(width, height))
    }

    /// Drops every frame of the present job, shown, in flight or being written, and starts a new job.
    ///
    /// Store the new job's parameters first: the worker loads them when it gets
    /// [`Error::Cancelled`](crate::Error::Cancelled).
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
        self.end.extent.size.into()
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
            give_back_dropped(end, &self.dropped);
            let burst = burst(end);
            end.slots.add_fence(gl, burst)?;
            end.slots.pass_fences(gl, Duration::ZERO)?;
            let mut state = end.shared.pool.lock();
            state.check_room_to_hold(self.loan.iter().len(), state.slots.hold_limit)?;
            let received = Loan::receive(&end.shared.pool, &mut state)?;
            drop(state);
            let Some(loan) = received else { return Ok(false) };
            let buffer = match end.slots.begin(gl, &loan) {
                Ok(buffer) => GlBuffer::new(buffer),
                Err(error) => return Err(loan.put_back_after(error)),
            };
            let value = end.shared.take_value(loan.slot)?;
            give_back(end, &mut self.loan);
            // The loan first: dropping the old value may panic, and the slot is GL's by now.
            let loan = self.loan.insert(loan);
            self.shown =
                Some(Shown { buffer, extent: loan.info.clone(), sequence: loan.sequence, value });
            Ok(true)
        })
    }

    fn frame(&mut self, showing: Showing) -> Option<GlFrame<'_, T, V>> {
        (self.loan.is_some() && self.shown.is_some())
            .then(|| GlFrame { holder: Holder::Receiver(self), showing })
    }
}

impl<V> GlReceiver<Planes, V> {
    /// Gives slots that the worker acquires from now on these planes, as [`resize`](Self::resize) gives other channels a size.
    pub fn set_layout(&mut self, layout: &FrameLayout) -> Result<()> {
        self.end.resize(Extent::of_planes(layout))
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

fn give_back_dropped<V>(end: &mut GlEnd<V>, dropped: &Dropped) {
    dropped.borrow_mut().drain(..).for_each(|loan| end.slots.end(loan, Burst::Over));
}

impl<T, V> Drop for GlReceiver<T, V> {
    fn drop(&mut self) {
        // Not straight back to the pool: the worker must not get a slot that GL may still read.
        give_back(&mut self.end, &mut self.loan);
        give_back_dropped(&mut self.end, &self.dropped);
    }
}

/// A finished frame. It is a [`GlBuffer`], for vertices or as a buffer texture with no copy; or
/// ask for an ordinary [`texture`](Self::texture). In a channel of images, take its
/// [`image`](Self::image), and in one of planes, its [`layout`](Self::layout).
#[derive(Debug)]
pub struct GlFrame<'a, T, V = ()> {
    holder: Holder<'a, T, V>,
    showing: Showing,
}

#[derive(Debug)]
enum Holder<'a, T, V> {
    Receiver(&'a mut GlReceiver<T, V>),
    Kept(Option<Kept<T, V>>),
}

#[derive(Debug)]
struct Kept<T, V> {
    loan: Loan<InProcess>,
    shown: Shown<T, V>,
    uploads: Uploads,
    /// Once the receiver is gone, nothing writes to the slot again.
    dropped: Weak<Dropped>,
    wake: Option<Arc<Wake>>,
}

const HELD: &str = "only a consumed or dropped `GlFrame` has no frame";

impl<T, V> GlFrame<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.shown().extent.size.into()
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.shown().sequence
    }

    /// The value that it was published with.
    pub fn value(&self) -> &V {
        &self.shown().value
    }

    /// Whether this is the first time that it is given out.
    pub fn is_new(&self) -> bool {
        self.showing != Showing::Again
    }

    /// Takes it from the receiver, which does not give it out again. It lasts until it is dropped,
    /// and uploads into textures of its own.
    ///
    /// A reader can hold as many frames as there are slots; under `Newest` two fewer, but at least
    /// two. The one that `latest` last gave counts. Receiving one more gives
    /// [`Error::TooLarge`](crate::Error::TooLarge).
    pub fn keep<'any>(mut self) -> GlFrame<'any, T, V> {
        let kept = match &mut self.holder {
            Holder::Kept(kept) => kept.take(),
            Holder::Receiver(GlReceiver { loan, shown, dropped, end, .. }) => {
                loan.take().zip(shown.take()).map(|(mut loan, shown)| {
                    loan.set_kept(true);
                    let (dropped, wake) = (Rc::downgrade(dropped), end.shared.wake.clone());
                    Kept { loan, shown, uploads: Uploads::default(), dropped, wake }
                })
            }
        };
        GlFrame { holder: Holder::Kept(kept), showing: self.showing }
    }

    fn shown(&self) -> &Shown<T, V> {
        let shown = match &self.holder {
            Holder::Receiver(receiver) => receiver.shown.as_ref(),
            Holder::Kept(kept) => kept.as_ref().map(|kept| &kept.shown),
        };
        shown.unwrap_or_else(|| unreachable!("{HELD}"))
    }

    fn upload(&mut self, picture: Picture<'_>) -> Result<glow::Texture> {
        let (Holder::Receiver(GlReceiver { shown: Some(shown), uploads, .. })
        | Holder::Kept(Some(Kept { shown, uploads, .. }))) = &mut self.holder
        else {
            unreachable!("{HELD}")
        };
        uploads.texture((&shown.buffer.storage, shown.sequence), picture)
    }
}

impl<P: Pixel, V> GlFrame<'_, Image<P>, V> {
    /// The very texture that the worker wrote.
    pub fn image(&self) -> Result<GlImage<'_, P>> {
        GlImage::new(&self.shown().buffer.storage)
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
        self.upload(Picture {
            plane: "",
            offset: 0,
            size: self.shown().extent.size,
            format: P::FORMAT,
        })
    }
}

impl<V> GlFrame<'_, Planes, V> {
    /// Its planes, each a range of its buffer.
    pub fn layout(&self) -> &FrameLayout {
        self.shown().extent.layout()
    }

    /// [`texture`](Self::texture) for a plane of H×W or H×W×C. Each name has a texture of its own.
    pub fn plane_texture<P: Pixel>(&mut self, name: &str) -> Result<glow::Texture> {
        let plane = self.layout().plane(name)?;
        let (offset, size) = (plane.range().start, P::FORMAT.size_in::<P::Element>(plane)?);
        self.upload(Picture { plane: name, offset, size, format: P::FORMAT })
    }

    /// [`plane_texture`](Self::plane_texture) with a format known at run time, or the plane's own.
    pub fn plane_texture_as(
        &mut self,
        name: &str,
        format: Option<crate::PixelFormat>,
    ) -> Result<glow::Texture> {
        let plane = self.layout().plane(name)?;
        let picture = plane.picture().filter(|own| {
            format.is_none_or(|it| {
                it.scalar() == own.format.scalar() && it.channels() == own.format.channels()
            })
        });
        let picture =
            picture.ok_or_else(|| crate::Error::invalid("name", "it is no such picture"))?;
        let offset = plane.range().start;
        let size = [picture.width, picture.height];
        self.upload(Picture { plane: name, offset, size, format: format.unwrap_or(picture.format) })
    }

    /// Copies a plane to the host, through GL.
    pub fn read_plane<U: Element>(&self, name: &str) -> Result<Vec<U>> {
        let plane = self.layout().plane(name)?;
        let mut data = zeroed(plane.len_as::<U>()?)?;
        let bytes = bytemuck::cast_slice_mut(&mut data);
        buffer::read_at(self.enter()?, self.object(), plane.range().start, bytes).map(|()| data)
    }
}

impl<T, V> Deref for GlFrame<'_, T, V> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        &self.shown().buffer
    }
}

impl<T, V> Unpin for GlFrame<'_, T, V> {}

impl<T, V> Drop for GlFrame<'_, T, V> {
    fn drop(&mut self) {
        match &mut self.holder {
            Holder::Receiver(GlReceiver { loan, end, .. }) if self.showing == Showing::Once => {
                give_back(end, loan);
                end.wake_if_unfinished();
            }
            Holder::Receiver(_) => {}
            Holder::Kept(kept) => {
                let Some(Kept { mut loan, dropped, wake, shown: _shown, .. }) = kept.take() else {
                    return;
                };
                loan.set_kept(false);
                if let Some(dropped) = dropped.upgrade() {
                    dropped.borrow_mut().push(loan);
                    wake.inspect(|wake| wake.send());
                } else {
                    // Before `_shown`, whose storage can be freed only once no loan has its memory.
                    drop(loan);
                }
            }
        }
    }
}
