//! Borrowed device memory that cudarc accepts in launches and copies.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use cudarc::driver::{CudaStream, SyncOnDrop};

use super::{StreamOrder, lease};
use crate::sys::cuda_types::DevicePointer;
use crate::{Element, Error, PictureLayout, Result};

/// `len` elements that stay valid for as long as the holder of this span lives.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<'a> {
    pub pointer: DevicePointer,
    pub len: usize,
    pub order: &'a StreamOrder,
    /// What the elements are, if they are one whole picture.
    pub picture: Option<PictureLayout>,
}

impl<'a> Span<'a> {
    /// So that the macros below can treat it like the owner of a span.
    pub(crate) fn span(&self) -> Self {
        *self
    }

    /// What `DevicePtr::device_ptr` gives.
    pub(crate) fn lend(self, stream: &'a CudaStream) -> (DevicePointer, SyncOnDrop<'a>) {
        lease::announce(self.pointer, self.picture);
        (self.pointer, self.order.before_access(stream))
    }

    pub(crate) fn slice<T>(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => Some(start),
            Bound::Excluded(&start) => start.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.checked_add(1),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => Some(self.len),
        };
        match start.zip(end) {
            Some((start, end)) if start <= end && end <= self.len => Ok(Self {
                pointer: self.pointer + (start * size_of::<T>()) as u64,
                len: end - start,
                picture: self.picture.filter(|_| end - start == self.len),
                ..self
            }),
            _ => Err(Error::invalid("range", format!("it does not lie within 0..{}", self.len))),
        }
    }

    fn cast<T, U>(self) -> Result<Self> {
        let bytes = self.len * size_of::<T>();
        match bytes.checked_div(size_of::<U>()) {
            Some(len)
                if len * size_of::<U>() == bytes
                    && self.pointer.is_multiple_of(align_of::<U>() as u64) =>
            {
                Ok(Self { len, ..self })
            }
            _ => Err(Error::invalid("U", "the memory's size or alignment does not fit that type")),
        }
    }
}

/// Makes a type readable by cudarc, and gives it the methods of a view. Its field `memory` is a
/// [`Span`], or leads to something with the same members.
macro_rules! readable_memory {
    ([$($generics:tt)*] $type:ty, $element:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            use std::sync::Arc;

            use cudarc::driver::{CudaStream, DevicePtr, DeviceSlice, LaunchArgs, PushKernelArg, SyncOnDrop};
            use $crate::cuda::view::View;
            use $crate::error::Result;

            impl<$($generics)*> $type {
                /// The number of elements.
                pub fn len(&self) -> usize {
                    self.memory.len
                }

                /// Whether there are no elements.
                pub fn is_empty(&self) -> bool {
                    self.memory.len == 0
                }

                /// The format, size and row order, if the memory is one whole picture.
                pub fn picture(&self) -> Option<$crate::layout::PictureLayout> {
                    self.memory.picture
                }

                /// A read-only view of it all, which can go to a scoped thread.
                pub fn view(&self) -> View<'_, $element> {
                    View::new(self.memory.span())
                }

                /// A read-only view of some elements.
                pub fn slice(&self, range: impl std::ops::RangeBounds<usize>) -> Result<View<'_, $element>> {
                    self.memory.span().slice::<$element>(range).map(View::new)
                }

                /// Names another stream that will use this memory, which makes ordering it cheaper.
                ///
                /// Any stream is ordered correctly without this, through cudarc's event tracking.
                /// Where that is off, it takes a wait for the whole CUDA context, which spoils a
                /// graph that another thread is capturing.
                pub fn track_stream(&self, stream: &Arc<CudaStream>) -> Result<()> {
                    self.memory.order.track(stream)
                }
            }

            impl<$($generics)*> $crate::cuda::lease::OwnMemory for $type {
                type Element = $element;
            }

            impl<$($generics)*> DeviceSlice<$element> for $type {
                fn len(&self) -> usize {
                    self.memory.len
                }

                fn stream(&self) -> &Arc<CudaStream> {
                    self.memory.order.home()
                }
            }

            impl<$($generics)*> DevicePtr<$element> for $type {
                fn device_ptr<'s>(&'s self, stream: &'s CudaStream) -> (u64, SyncOnDrop<'s>) {
                    self.memory.span().lend(stream)
                }
            }

            // SAFETY: pushes a device pointer, stored in something that outlives the launch.
            unsafe impl<'launch, 'arg: 'launch, $($generics)*> PushKernelArg<&'arg $type> for LaunchArgs<'launch> {
                fn arg(&mut self, argument: &'arg $type) -> &mut Self {
                    argument.memory.span().order.push_argument(self, &argument.memory.pointer);
                    self
                }
            }
        };
    };
}

/// Adds writing to [`readable_memory`].
macro_rules! writable_memory {
    ([$($generics:tt)*] $type:ty, $element:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            use cudarc::driver::{CudaStream, DevicePtrMut, LaunchArgs, PushKernelArg, SyncOnDrop};
            use $crate::cuda::view::ViewMut;
            use $crate::error::Result;

            impl<$($generics)*> $type {
                /// A writable view of it all, which can go to a scoped thread.
                pub fn view_mut(&mut self) -> ViewMut<'_, $element> {
                    ViewMut::new(self.memory.span())
                }

                /// A writable view of some elements.
                pub fn slice_mut(&mut self, range: impl std::ops::RangeBounds<usize>) -> Result<ViewMut<'_, $element>> {
                    self.memory.span().slice::<$element>(range).map(ViewMut::new)
                }

                /// Writable views of the elements before `middle`, and of the rest.
                pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, $element>, ViewMut<'_, $element>)> {
                    let (head, tail) = (self.memory.span().slice::<$element>(..middle)?, self.memory.span().slice::<$element>(middle..)?);
                    Ok((ViewMut::new(head), ViewMut::new(tail)))
                }
            }

            impl<$($generics)*> DevicePtrMut<$element> for $type {
                fn device_ptr_mut<'s>(&'s mut self, stream: &'s CudaStream) -> (u64, SyncOnDrop<'s>) {
                    self.memory.span().lend(stream)
                }
            }

            // SAFETY: as for a shared reference.
            unsafe impl<'launch, 'arg: 'launch, $($generics)*> PushKernelArg<&'arg mut $type> for LaunchArgs<'launch> {
                fn arg(&mut self, argument: &'arg mut $type) -> &mut Self {
                    self.arg(&*argument)
                }
            }
        };
    };
}

pub(crate) use {readable_memory, writable_memory};

/// Read-only device memory, borrowed from a guard, a slot or a frame.
///
/// Pass `&view` to cudarc's `arg` and copy functions, on any stream and any thread.
///
/// # What cudarc leaves unchecked
///
/// These hold for cudarc's own slices as for every view, guard, slot and frame.
///
/// - A copy between two CUDA contexts runs on the target's stream, unknown to the source.
///   Synchronize that stream before you drop a guard or frame that is the source.
/// - A captured CUDA graph can be replayed after its memory is gone. Do not capture work on a guard,
///   slot or frame.
/// - A launch or copy may be queued although cudarc then fails to record its event. After an error
///   from cudarc, synchronize any stream but the hand-over's before you drop the guard, or name the
///   stream beforehand with [`track_stream`](Self::track_stream).
/// - `DevicePtr` can be implemented in safe code. Copies trust the address and length that it gives.
/// - A cudarc slice on the per-thread default stream does not know whose stream that was. With event
///   tracking off, synchronize before you give the slice to another thread.
///
/// # Per-thread streams and graph capture
///
/// The per-thread default stream is another stream on each thread, and is ordered as one. No call
/// can name another thread's, so that is waited for through the legacy default stream, and with it
/// every blocking stream of the context.
///
/// No call spoils a CUDA graph that another thread is capturing, with two exceptions:
///
/// - If cudarc's event tracking is off, memory that is used on a second stream needs
///   [`track_stream`](Self::track_stream). Without it the whole context is waited for.
/// - A wait for another thread's per-thread stream first gives a capture on a blocking or per-thread
///   stream a second to end. It spoils one that lasts longer, or starts just then. A capture on a
///   non-blocking stream is safe.
#[derive(Debug, Clone, Copy)]
pub struct View<'a, T> {
    memory: Span<'a>,
    element: PhantomData<&'a [T]>,
}

impl<'a, T: Element> View<'a, T> {
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self { memory: span, element: PhantomData }
    }

    /// The same bytes as another element type, if their size and alignment allow it.
    pub fn cast<U: Element>(self) -> Result<View<'a, U>> {
        self.memory.cast::<T, U>().map(View::new)
    }
}

/// Writable device memory, borrowed from a guard or a slot.
///
/// Pass `&mut view` to cudarc's `arg` and copy functions, on any stream and any thread.
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    memory: Span<'a>,
    element: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> ViewMut<'a, T> {
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self { memory: span, element: PhantomData }
    }

    /// The same bytes as another element type, if their size and alignment allow it.
    pub fn cast<U: Element>(self) -> Result<ViewMut<'a, U>> {
        self.memory.cast::<T, U>().map(ViewMut::new)
    }
}

readable_memory!([T: Element] View<'_, T>, T);
readable_memory!([T: Element] ViewMut<'_, T>, T);
writable_memory!([T: Element] ViewMut<'_, T>, T);
