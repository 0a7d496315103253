//! A slot that CUDA writes, or a frame that it reads, on any transport.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;

use super::{Delivery, Description, Loan, Role, Watcher, WrittenPlanes};
use crate::cuda::context::log_failure;
use crate::cuda::{Span, StreamOrder, View, ViewMut, memory};
use crate::layout::frame::Plane;
use crate::storage::{Access, Contents};
use crate::{Element, Error, Result};

/// A loan, and the CUDA work on it. Dropped, it gives the slot back once that work has finished.
#[derive(Debug)]
pub(crate) struct CudaLoan<D: Delivery> {
    access: Access,
    pub loan: Loan<D>,
    written: WrittenPlanes,
    watcher: Option<Arc<Watcher<D>>>,
}

impl<D: Delivery> CudaLoan<D> {
    /// After an error, a received frame comes again.
    pub(crate) fn new(
        loan: Loan<D>,
        order: StreamOrder,
        watcher: Option<&Arc<Watcher<D>>>,
    ) -> Result<Self> {
        let contents = if loan.role == Role::Reading { Contents::Keep } else { Contents::Discard };
        let mut access = match Access::begin(loan.memory()?, loan.description.len, order, contents)
        {
            Ok(access) => access,
            Err(error) => return Err(loan.put_back_after(error)),
        };
        access.picture = loan.description.picture();
        Ok(Self { access, loan, written: WrittenPlanes::default(), watcher: watcher.cloned() })
    }

    pub(crate) fn description(&self) -> &Description {
        &self.loan.description
    }

    /// Lends it as plain memory, which is its first plane.
    pub(crate) fn span(&self) -> Span<'_> {
        self.written.add_first();
        self.access.span()
    }

    /// Lends a slot that is an image.
    pub(crate) fn image_to_write(&self) -> &Access {
        self.written.add_first();
        &self.access
    }

    /// Lends every byte, for a copy of a whole frame.
    pub(crate) fn bytes_mut(&mut self) -> Result<ViewMut<'_, u8>> {
        let layout = &self.description().layout;
        self.written.add(layout, 0..layout.byte_len());
        self.access.span_at::<u8>(0, layout.byte_len()).map(ViewMut::new)
    }

    pub(crate) fn plane<T: Element>(&self, name: &str) -> Result<View<'_, T>> {
        self.plane_span::<T>(self.description().layout.plane(name)?).map(View::new)
    }

    pub(crate) fn plane_mut<T: Element>(&mut self, name: &str) -> Result<ViewMut<'_, T>> {
        let plane = self.description().plane_to_write(name)?;
        let span = self.plane_span::<T>(plane)?;
        self.written.add(&self.description().layout, plane.range());
        Ok(ViewMut::new(span))
    }

    /// The same for several at once, as bytes.
    pub(crate) fn planes_mut<const N: usize>(
        &mut self,
        names: [&str; N],
    ) -> Result<[ViewMut<'_, u8>; N]> {
        let description = self.description();
        let mut spans = [self.access.span(); N];
        for (index, name) in names.iter().enumerate() {
            if names[..index].contains(name) {
                return Err(Error::invalid("names", format!("`{name}` is there twice")));
            }
            spans[index] = self.plane_span::<u8>(description.plane_to_write(name)?)?;
        }
        for name in names {
            self.written.add(&description.layout, description.layout.plane(name)?.range());
        }
        Ok(spans.map(ViewMut::new))
    }

    fn plane_span<T: Element>(&self, plane: &Plane) -> Result<Span<'_>> {
        let mut span = self.access.span_at::<T>(plane.range().start, plane.len_as::<T>()?)?;
        span.picture =
            if self.description().has_planes { plane.picture() } else { self.access.picture };
        Ok(span)
    }

    /// Returns the frame's sequence number. This does not wait.
    pub(crate) fn publish(mut self) -> Result<u64> {
        self.zero_unwritten().map_err(|error| self.loan.noting(error))?;
        self.access.end(Contents::Keep).map_err(|error| self.loan.noting(error))?;
        self.loan.check_open()?;
        self.loan.publish()
    }

    /// No reader may get an earlier frame's plane.
    fn zero_unwritten(&self) -> Result<()> {
        if self.access.arrays().is_ok() {
            return self.written.check_any();
        }
        for bytes in self.written.others(&self.description().layout) {
            let span = self.access.span_at::<u8>(bytes.start, bytes.len())?;
            // SAFETY: the span lies in the slot, and the end of the access covers this stream.
            unsafe { memory::fill(span.pointer, 0, span.len, span.order.before_home_work()) }?;
        }
        Ok(())
    }
}

impl<D: Delivery> Deref for CudaLoan<D> {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl<D: Delivery> Drop for CudaLoan<D> {
    fn drop(&mut self) {
        if self.loan.role != Role::Finishing {
            let ended = self.access.end(Contents::Discard);
            log_failure(ended.map_err(|error| self.loan.noting(error)));
        }
        let frame = self.loan.frame();
        self.loan.finish_after_cuda();
        if let (Some(watcher), Ok(memory)) = (&self.watcher, self.loan.memory()) {
            watcher.watch_or_finish(frame, memory);
        }
    }
}
