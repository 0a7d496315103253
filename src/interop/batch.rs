//! Many objects mapped with one driver call.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use self::sealed::Member;
use super::{ImageView, Interop, ReadOnly, RegisteredBuffer, RegisteredImage};
use crate::cuda::{View, ViewMut};
use crate::storage::{Batch, Turn, Usage};
use crate::{Element, Result};

pub(crate) mod sealed {
    use super::{Batch, Mappable, Result};

    /// Cannot be named outside, so the methods below cannot be called there through a bound.
    #[derive(Debug, Clone, Copy)]
    pub struct Token;

    pub trait Member {
        fn join(&mut self, token: Token, batch: &mut Batch<'_>) -> Result<()>;

        fn views(&mut self, mapped: Token) -> <Self as Mappable>::Views<'_>
        where
            Self: Mappable;
    }
}
use sealed::Token;

/// What [`Interop::map_all`] takes.
///
/// | Given | Its view |
/// | --- | --- |
/// | `&mut buffer`, `&mut image` | [`ViewMut`], [`ImageView`] |
/// | `Reading(&mut buffer)`, `Reading(&mut image)` | [`View`], a read-only [`ImageView`] |
/// | `&mut capture` | a [`View`] of what it last [`pack`](crate::Capture::pack)ed |
/// | `&mut render_target` | [`TargetViews`](crate::TargetViews) |
/// | a tuple of up to 12 of these, an array, a `Vec` | the same, of views |
/// | `&mut [buffers]`, `&mut [images]` | a `Vec` of views |
pub trait Mappable: Member {
    /// What [`MappedBatch::views`] gives.
    type Views<'a>
    where
        Self: 'a;
}

/// Asks [`Interop::map_all`] to map a buffer or an image for reading only.
#[derive(Debug)]
pub struct Reading<'a, R>(pub &'a mut R);

macro_rules! mappable {
    (
        [$($generics:tt)*] $type:ty => $views:ty,
        |$this:ident, $batch:ident| $joining:expr,
        $viewing:expr
    ) => {
        impl<$($generics)*> Mappable for $type {
            type Views<'a> = $views where Self: 'a;
        }

        impl<$($generics)*> Member for $type {
            fn join(&mut self, _: Token, $batch: &mut Batch<'_>) -> Result<()> {
                let $this = self;
                $joining
            }

            fn views(&mut self, _: Token) -> <Self as Mappable>::Views<'_> {
                let $this = self;
                $viewing
            }
        }
    };
}

mappable!([T: Element] &mut RegisteredBuffer<T> => ViewMut<'a, T>,
    |buffer, batch| batch.add(&mut buffer.resource, Usage::Write),
    ViewMut::new(buffer.resource.span::<T>()));
mappable!([T: Element] Reading<'_, RegisteredBuffer<T>> => View<'a, T>,
    |buffer, batch| batch.add(&mut buffer.0.resource, Usage::Read),
    View::new(buffer.0.resource.span::<T>()));
mappable!([T: Element] &mut [RegisteredBuffer<T>] => Vec<ViewMut<'a, T>>,
    |buffers, batch| buffers.iter_mut().try_for_each(|mut buffer| buffer.join(Token, batch)),
    buffers.iter().map(|buffer| ViewMut::new(buffer.resource.span::<T>())).collect());

mappable!([P] &mut RegisteredImage<P> => ImageView<'a, P>,
    |image, batch| batch.add(&mut image.image.resource, Usage::Write),
    ImageView::first(&image.image));
mappable!([P] Reading<'_, RegisteredImage<P>> => ImageView<'a, P, ReadOnly>,
    |image, batch| batch.add(&mut image.0.image.resource, Usage::Read),
    ImageView::first(&image.0.image));
mappable!([P] &mut [RegisteredImage<P>] => Vec<ImageView<'a, P>>,
    |images, batch| images.iter_mut().try_for_each(|mut image| image.join(Token, batch)),
    images.iter().map(|image| ImageView::first(&image.image)).collect());

mappable!([M: Mappable] Vec<M> => Vec<M::Views<'a>>,
    |members, batch| members.iter_mut().try_for_each(|member| member.join(Token, batch)),
    members.iter_mut().map(|member| member.views(Token)).collect());
mappable!([M: Mappable, const N: usize] [M; N] => [M::Views<'a>; N],
    |members, batch| members.iter_mut().try_for_each(|member| member.join(Token, batch)),
    members.each_mut().map(|member| member.views(Token)));

macro_rules! mappable_tuples {
    ([$($done:ident $done_index:tt)*]) => {};
    ([$($done:ident $done_index:tt)*] $next:ident $index:tt $($rest:tt)*) => {
        mappable!([$($done: Mappable,)* $next: Mappable] ($($done,)* $next,) => ($($done::Views<'a>,)* $next::Views<'a>,),
            |members, batch| { $(members.$done_index.join(Token, batch)?;)* members.$index.join(Token, batch) },
            ($(members.$done_index.views(Token),)* members.$index.views(Token),));
        mappable_tuples!([$($done $done_index)* $next $index] $($rest)*);
    };
}

mappable_tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

impl Interop {
    /// Maps buffers and images, of any types, with one driver call: all of them, or none.
    ///
    /// ```no_run
    /// # use cuda_gl_interop::{Interop, Reading, RegisteredBuffer, Result};
    /// # fn step(interop: &Interop, old: &mut RegisteredBuffer<f32>, new: &mut RegisteredBuffer<f32>) -> Result<()> {
    /// # let stream = interop.cuda().new_stream()?;
    /// let mut batch = interop.map_all((Reading(old), new), &stream)?;
    /// let (old, mut new) = batch.views();
    /// stream.memcpy_dtod(&old, &mut new)?;
    /// batch.unmap()
    /// # }
    /// ```
    pub fn map_all<M: Mappable>(
        &self,
        mut members: M,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedBatch<M>> {
        let mut batch = Batch::new(self.enter()?, stream);
        members.join(Token, &mut batch)?;
        Ok(MappedBatch { turn: batch.begin()?, members })
    }
}

/// Objects that were mapped together. Dropping it unmaps them with one driver call.
#[derive(Debug)]
#[must_use = "the objects are unmapped when this is dropped"]
pub struct MappedBatch<M: Mappable> {
    turn: Turn,
    members: M,
}

impl<M: Mappable> MappedBatch<M> {
    /// A view of each object, in the form in which they were given.
    pub fn views(&mut self) -> M::Views<'_> {
        self.members.views(Token)
    }

    /// Gives the objects back to GL. After an error, each unmap is repeated at the object's next use.
    pub fn unmap(mut self) -> Result<()> {
        self.turn.end()
    }
}

/// It is the destructor, though empty, that keeps the members borrowed while this is in scope.
impl<M: Mappable> Drop for MappedBatch<M> {
    fn drop(&mut self) {}
}
