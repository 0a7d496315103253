//! A frame on the GL thread.

use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::delivery::{InProcess, Wake};
use super::gl_display::{Dropped, GlDisplay, Shown};
use super::image::Image;
use crate::frames::{Loan, Uploads};
use crate::gl::buffer;
use crate::layout::element::zeroed;
use crate::layout::{FrameLayout, Pixel, PixelFormat, Planes, RowOrder};
use crate::storage::{GlBuffer, GlImage};
use crate::{Element, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Showing {
    /// The slot goes back when the frame is dropped.
    Once,
    /// For the first time. The frame stays until there is a newer one.
    First,
    Again,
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
#[allow(clippy::large_enum_variant, reason = "a box would allocate for each kept frame")]
enum Holder<'a, T, V> {
    Display(&'a mut GlDisplay<T, V>),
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

impl<'a, T, V> GlFrame<'a, T, V> {
    /// The frame that the display has, if any.
    pub(super) fn of(display: &'a mut GlDisplay<T, V>, showing: Showing) -> Option<Self> {
        display.has_frame().then(|| Self { holder: Holder::Display(display), showing })
    }

    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.shown().description.size.into()
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.shown().sequence
    }

    /// The job that it is of: the number of restarts and cancels before it was begun.
    pub fn job(&self) -> u64 {
        self.shown().description.job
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
            Holder::Display(GlDisplay { loan, shown, dropped, end, .. }) => {
                loan.take().zip(shown.take()).map(|(mut loan, shown)| {
                    loan.set_kept(true);
                    let dropped = Rc::downgrade(dropped);
                    let wake = end.shared.wake.clone();
                    Kept { loan, shown, uploads: Uploads::default(), dropped, wake }
                })
            }
        };
        GlFrame { holder: Holder::Kept(kept), showing: self.showing }
    }

    fn shown(&self) -> &Shown<T, V> {
        let shown = match &self.holder {
            Holder::Display(display) => display.shown.as_ref(),
            Holder::Kept(kept) => kept.as_ref().map(|kept| &kept.shown),
        };
        shown.unwrap_or_else(|| unreachable!("{HELD}"))
    }

    fn upload(
        &mut self,
        name: &str,
        format: PixelFormat,
        order: RowOrder,
    ) -> Result<glow::Texture> {
        let (Holder::Display(GlDisplay { shown: Some(shown), uploads, .. })
        | Holder::Kept(Some(Kept { shown, uploads, .. }))) = &mut self.holder
        else {
            unreachable!("{HELD}")
        };
        let plane = shown.description.layout.plane(name)?;
        let size = if shown.description.has_planes {
            plane.size_in(format)?
        } else {
            shown.description.size
        };
        uploads.texture(&shown.buffer.storage, shown.sequence, plane, size, format, order)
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
        self.upload(FrameLayout::UNNAMED, P::FORMAT, RowOrder::BottomFirst)
    }
}

impl<V> GlFrame<'_, Planes, V> {
    /// Its planes, each a range of its buffer.
    pub fn layout(&self) -> &FrameLayout {
        &self.shown().description.layout
    }

    /// [`texture`](Self::texture) for a plane of H×W or H×W×C. Each name has a texture of its own.
    ///
    /// As in any image, the top of a picture is the texture's last row. So a plane that is
    /// [`TopFirst`](RowOrder::TopFirst) is turned over.
    pub fn plane_texture<P: Pixel>(&mut self, name: &str) -> Result<glow::Texture> {
        self.upload(name, P::FORMAT, RowOrder::BottomFirst)
    }

    /// [`plane_texture`](Self::plane_texture) with a format known at run time, or the plane's own.
    ///
    /// `order` is the texture's: `BottomFirst` as GL draws, or `TopFirst` as imgui and egui have it.
    pub fn plane_texture_as(
        &mut self,
        name: &str,
        format: Option<PixelFormat>,
        order: RowOrder,
    ) -> Result<glow::Texture> {
        let format = match format {
            Some(format) => format,
            None => self.layout().plane(name)?.own_format()?,
        };
        self.upload(name, format, order)
    }

    /// Copies a plane to the host, through GL.
    pub fn read_plane<U: Element>(&self, name: &str) -> Result<Vec<U>> {
        let plane = self.layout().plane(name)?;
        let mut data = zeroed(plane.len_as::<U>()?)?;
        let bytes = bytemuck::cast_slice_mut(&mut data);
        buffer::read_at(self.enter()?, self.object(), plane.range().start, bytes)?;
        Ok(data)
    }
}

impl<T, V> Deref for GlFrame<'_, T, V> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        &self.shown().buffer
    }
}

impl<T, V> Drop for GlFrame<'_, T, V> {
    fn drop(&mut self) {
        match &mut self.holder {
            Holder::Display(display) if self.showing == Showing::Once => {
                display.give_back();
                display.end.wake_if_unfinished();
            }
            Holder::Display(_) => {}
            Holder::Kept(kept) => {
                let Some(Kept { mut loan, dropped, wake, shown: _shown, .. }) = kept.take() else {
                    return;
                };
                loan.set_kept(false);
                if let Some(dropped) = dropped.upgrade() {
                    dropped.borrow_mut().push(loan);
                    wake.iter().for_each(|wake| wake.send());
                } else {
                    // Before `_shown`, whose storage can be freed only once no loan has its memory.
                    drop(loan);
                }
            }
        }
    }
}
