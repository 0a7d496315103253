//! A guard that borrows nothing, for objects that are known only at run time.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::batch::sealed::Token;
use super::{
    ImageResource, ImageView, Interop, ReadOnly, RegisteredBuffer, RegisteredImage, Untyped,
};
use crate::cuda::{Span, View, ViewMut};
use crate::storage::{Batch, Resource, Turn, Usage};
use crate::{Element, Error, PictureLayout, Result};

use self::sealed::{Held, Kind, Lend};

pub(crate) mod sealed {
    use super::{Batch, ImageResource, PictureLayout, Resource, Result, Token, Usage};

    #[derive(Debug)]
    pub(crate) enum Kind {
        Memory(Resource, Option<PictureLayout>),
        Image(ImageResource),
        Target { color: ImageResource, depth: Option<ImageResource>, ids: Option<ImageResource> },
    }

    /// What an owning guard keeps of one object.
    #[derive(Debug)]
    pub struct Held(pub(crate) Kind);

    pub trait Lend {
        fn lend(&mut self, token: Token, batch: &mut Batch<'_>, usage: Usage) -> Result<Held>;
    }
}

/// What [`Interop::map_owned`] takes: a registered buffer or image, a capture that has been
/// [`pack`](crate::Capture::pack)ed, or a render target. The last two can only be read.
pub trait Lendable: Lend {}

impl<T: Element> Lendable for RegisteredBuffer<T> {}

impl<T: Element> Lend for RegisteredBuffer<T> {
    fn lend(&mut self, _: Token, batch: &mut Batch<'_>, usage: Usage) -> Result<Held> {
        batch.add(&mut self.resource, usage)?;
        Ok(Held(Kind::Memory(self.resource.clone(), None)))
    }
}

impl<P> Lendable for RegisteredImage<P> {}

impl<P> Lend for RegisteredImage<P> {
    fn lend(&mut self, _: Token, batch: &mut Batch<'_>, usage: Usage) -> Result<Held> {
        batch.add(&mut self.image.resource, usage)?;
        Ok(Held(Kind::Image(self.image.clone())))
    }
}

impl Interop {
    /// Maps objects of any kinds and formats in one hand-over, under a guard that borrows none of them.
    ///
    /// This is for bindings to other languages, and for whatever else cannot hold a borrow. What
    /// [`map_all`](Self::map_all) leaves to the compiler is checked at run time: until the guard is
    /// dropped, a call on one of the objects gives [`Error::StillMapped`].
    ///
    /// ```no_run
    /// # use cuda_gl_interop::{Interop, Lendable, RegisteredBuffer, Result, Usage};
    /// # fn clear(interop: &Interop, buffer: &mut RegisteredBuffer<f32>) -> Result<()> {
    /// # let stream = interop.cuda().new_stream()?;
    /// let mut guard = interop.map_owned([(buffer as &mut dyn Lendable, Usage::Write)], &stream)?;
    /// stream.memset_zeros(&mut guard.memory_mut(0)?)?;
    /// guard.unmap()
    /// # }
    /// ```
    pub fn map_owned<'a>(
        &self,
        objects: impl IntoIterator<Item = (&'a mut dyn Lendable, Usage)>,
        stream: &Arc<CudaStream>,
    ) -> Result<OwnedGuard> {
        // The iterator is the caller's code, which may make another GL context current.
        let objects: Vec<_> = objects.into_iter().collect();
        let mut batch = Batch::new(self.enter()?, stream);
        let mut members = Vec::with_capacity(objects.len());
        for (object, usage) in objects {
            members.push((object.lend(Token, &mut batch, usage)?.0, usage));
        }
        let turn = batch.begin()?;
        turn.make_owned();
        Ok(OwnedGuard { turn, members })
    }
}

/// Objects that are mapped for CUDA, from [`Interop::map_owned`]. Dropping it gives them back to GL.
///
/// An object's index is its place in that call. The guard keeps the objects alive, so they may be
/// dropped before it.
#[derive(Debug)]
#[must_use = "the objects are unmapped when this is dropped"]
pub struct OwnedGuard {
    turn: Turn,
    members: Vec<(Kind, Usage)>,
}

fn is_no(what: &str) -> Error {
    Error::invalid("index", format!("that object is no {what}"))
}

impl OwnedGuard {
    fn member(&self, index: usize, usage: Usage) -> Result<&Kind> {
        match self.members.get(index) {
            None => {
                Err(Error::invalid("index", format!("there are {} objects", self.members.len())))
            }
            Some((_, Usage::Read)) if usage != Usage::Read => {
                Err(Error::invalid("index", "that object was mapped with `Usage::Read`"))
            }
            Some((kind, _)) => Ok(kind),
        }
    }

    fn span(&self, index: usize, usage: Usage) -> Result<Span<'_>> {
        match self.member(index, usage)? {
            Kind::Memory(resource, None) => Ok(resource.span::<u8>()),
            Kind::Memory(resource, Some(picture)) => Ok(resource.picture_span::<u8>(*picture)),
            _ => Err(is_no("buffer or capture")),
        }
    }

    /// The bytes of a buffer or a capture. A capture's know their picture.
    pub fn memory(&self, index: usize) -> Result<View<'_, u8>> {
        self.span(index, Usage::Read).map(View::new)
    }

    /// The bytes of a buffer, to write.
    pub fn memory_mut(&mut self, index: usize) -> Result<ViewMut<'_, u8>> {
        self.span(index, Usage::Write).map(ViewMut::new)
    }

    /// An image as its [`map`](RegisteredImage::map) gives it, or the colour of a render target.
    pub fn image(&self, index: usize) -> Result<ImageView<'_, Untyped, ReadOnly>> {
        match self.member(index, Usage::Read)? {
            Kind::Image(image) | Kind::Target { color: image, .. } => Ok(ImageView::first(image)),
            Kind::Memory(..) => Err(is_no("image or render target")),
        }
    }

    /// An image, to write.
    pub fn image_mut(&mut self, index: usize) -> Result<ImageView<'_, Untyped>> {
        match self.member(index, Usage::Write)? {
            Kind::Image(image) => Ok(ImageView::first(image)),
            _ => Err(is_no("image")),
        }
    }

    /// The depth of a render target.
    pub fn depth(&self, index: usize) -> Result<ImageView<'_, Untyped, ReadOnly>> {
        match self.member(index, Usage::Read)? {
            Kind::Target { depth: Some(depth), .. } => Ok(ImageView::first(depth)),
            _ => Err(is_no("render target with depth")),
        }
    }

    /// The ids of a render target.
    pub fn ids(&self, index: usize) -> Result<ImageView<'_, Untyped, ReadOnly>> {
        match self.member(index, Usage::Read)? {
            Kind::Target { ids: Some(ids), .. } => Ok(ImageView::first(ids)),
            _ => Err(is_no("render target with ids")),
        }
    }

    /// Gives the objects back to GL. After an error, each unmap is repeated at the object's next use.
    pub fn unmap(mut self) -> Result<()> {
        self.turn.end()
    }

    /// Unmaps after a failure. An object that CUDA has not written stays as GL had it, even under
    /// [`Usage::Overwrite`]. What CUDA has written may or may not reach GL.
    pub fn abandon(self) -> Result<()> {
        self.turn.discard_writes();
        self.unmap()
    }
}
