//! The planes of a frame or a slot, as CUDA memory.

use crate::cuda::{Span, View, ViewMut};
use crate::layout::frame::FrameLayout;
use crate::storage::Access;
use crate::{Element, Error, Result};

impl Access {
    fn plane_span<T: Element>(&self, layout: &FrameLayout, name: &str) -> Result<Span<'_>> {
        let plane = layout.plane(name)?;
        let span = self.span_at::<T>(plane.range().start, plane.len_as::<T>()?)?;
        Ok(Span { picture: plane.picture(), ..span })
    }

    pub(crate) fn plane<T: Element>(
        &self,
        layout: &FrameLayout,
        name: &str,
    ) -> Result<View<'_, T>> {
        self.plane_span::<T>(layout, name).map(View::new)
    }

    /// The caller has the slot by an exclusive reference.
    pub(crate) fn plane_mut<T: Element>(
        &self,
        layout: &FrameLayout,
        name: &str,
    ) -> Result<ViewMut<'_, T>> {
        self.plane_span::<T>(layout, name).map(ViewMut::new)
    }

    /// The same for several at once, as bytes.
    pub(crate) fn planes_mut<const N: usize>(
        &self,
        layout: &FrameLayout,
        names: [&str; N],
    ) -> Result<[ViewMut<'_, u8>; N]> {
        let mut spans = [self.span(); N];
        for (index, name) in names.iter().enumerate() {
            if names[..index].contains(name) {
                return Err(Error::invalid("names", format!("`{name}` is there twice")));
            }
            spans[index] = self.plane_span::<u8>(layout, name)?;
        }
        Ok(spans.map(ViewMut::new))
    }
}
