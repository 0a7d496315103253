//! The one description of a frame, which its slot, its writer and its readers all use.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::gl::image::format::supported;
use crate::layout::element::byte_size;
use crate::layout::frame::{FrameLayout, Plane};
use crate::layout::{ElementType, PictureLayout, RowOrder, Scalar, TensorLayout};
use crate::{Error, Result};

/// The most bytes of metadata that a frame can have.
pub const MAX_METADATA: usize = 4096;

#[derive(Debug, Clone)]
pub(crate) struct Description {
    /// A frame that was given only a size has one plane, of H×W or H×W×C.
    pub layout: FrameLayout,
    /// Whether the writer gave the layout, and not only a size.
    pub has_planes: bool,
    /// As plain memory a frame is its first plane. This is that plane's width and height in elements.
    pub size: [u32; 2],
    /// The number of those elements.
    pub len: usize,
    /// The pixel format of a frame that has only a size, if its writer stated one.
    pub gl_format: Option<u32>,
    /// The first plane's row order, if its writer stated one.
    pub row_order: Option<RowOrder>,
    /// The number of restarts before the frame was begun.
    pub job: u64,
    /// When it was published. Only frames between processes have a time.
    pub time_ns: u64,
    /// A slot's frames use the same allocation in turn.
    metadata: Option<Arc<Vec<u8>>>,
}

/// Of a slot that has never been used. It is not lent.
impl Default for Description {
    fn default() -> Self {
        Self::new(FrameLayout::empty())
    }
}

impl Description {
    fn new(layout: FrameLayout) -> Self {
        Self {
            layout,
            has_planes: true,
            size: [0; 2],
            len: 0,
            gl_format: None,
            row_order: None,
            job: 0,
            time_ns: 0,
            metadata: None,
        }
    }

    /// Of a frame of named planes, whose first is bytes as plain memory.
    pub(crate) fn of_planes(layout: &FrameLayout) -> Self {
        let mut description = Self::new(layout.clone());
        description.size = layout.first().size_as(ElementType::ANY);
        description.len = layout.first().range().len();
        description.row_order = layout.first().layout().row_order();
        description
    }

    /// Of a frame of tight rows of `element`s, which have a size.
    pub(crate) fn of_size(
        element: ElementType,
        size: [u32; 2],
        row_order: Option<RowOrder>,
        gl_format: Option<u32>,
    ) -> Result<Self> {
        let format = gl_format.and_then(supported);
        if let Some(format) = format.filter(|format| format.pixel_bytes() != element.bytes) {
            return Err(format.refuse(format!("The elements have {} bytes.", element.bytes)));
        }
        let is_half = format.is_some_and(|format| format.scalar() == Scalar::F16);
        // Half floats that are packed into another scalar, such as `u32`, stay that scalar.
        let scalar = match element.scalar {
            None | Some(Scalar::U16) if is_half => Scalar::F16,
            scalar => scalar.unwrap_or(Scalar::U8),
        };
        let [width, height] = size.map(|side| side as usize);
        let tensor = match element.bytes / scalar.size() {
            1 => TensorLayout::new(scalar, &[height, width])?,
            channels => TensorLayout::new(scalar, &[height, width, channels])?,
        };
        let tensor = row_order.map_or(tensor, |order| tensor.with_row_order(order));
        let layout = FrameLayout::unnamed(tensor, element.scalar.is_some());
        let len = width * height;
        Ok(Self { has_planes: false, size, len, gl_format, row_order, ..Self::new(layout) })
    }

    /// Has the first plane count as `T`s, if it is made of them.
    pub(crate) fn take_as<T: 'static>(&mut self) -> Result<()> {
        byte_size::<T>(1)?;
        self.len = self.layout.first().len_as::<T>()?;
        self.size = self.layout.first().size_as(ElementType::of::<T>());
        Ok(())
    }

    /// What the frame is as plain memory, if that is a picture. A single row with no stated format
    /// is only a length.
    pub(crate) fn picture(&self) -> Option<PictureLayout> {
        let [width, height] = self.size;
        let row_order = self.row_order;
        if let Some(format) = self.gl_format.and_then(supported) {
            return Some(PictureLayout { format, width, height, layers: 1, row_order });
        }
        let picture = self.layout.first().picture()?;
        let is_picture = [picture.width, picture.height] == self.size && height > 1;
        is_picture.then_some(PictureLayout { row_order, ..picture })
    }

    /// The plane of that name, for a writer.
    pub(crate) fn plane_to_write(&self, name: &str) -> Result<&Plane> {
        if !self.has_planes {
            let problem = "the slot has no planes; take it with `acquire_planes`";
            return Err(Error::invalid("self", problem));
        }
        self.layout.plane(name)
    }

    pub(crate) fn metadata(&self) -> &[u8] {
        self.metadata.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn set_metadata(&mut self, bytes: &[u8]) -> Result<()> {
        Error::check_limit("the size of the metadata", bytes.len() as u64, MAX_METADATA as u64)?;
        if self.metadata() != bytes {
            bytes.clone_into(Arc::make_mut(self.metadata.get_or_insert_default()));
        }
        Ok(())
    }

    /// A copy with no metadata, which takes over the room that `earlier` had for it.
    pub(crate) fn succeeding(&self, earlier: &mut Self) -> Self {
        let mut metadata = earlier.metadata.take();
        if let Some(bytes) = &mut metadata {
            Arc::make_mut(bytes).clear();
        }
        Self { metadata, ..self.clone() }
    }
}

/// The planes of a slot that were written or lent for writing, a bit each. The others still hold an
/// earlier frame.
#[derive(Debug, Default)]
pub(crate) struct WrittenPlanes(AtomicU32);

// The orderings are relaxed because publishing takes the slot by value, which orders every use.
impl WrittenPlanes {
    /// Adds each plane that has one of these bytes.
    pub(crate) fn add(&self, layout: &FrameLayout, bytes: Range<usize>) {
        for (index, plane) in layout.planes().iter().enumerate() {
            if plane.range().start.max(bytes.start) < plane.range().end.min(bytes.end) {
                self.0.fetch_or(1 << index, Ordering::Relaxed);
            }
        }
    }

    pub(crate) fn add_first(&self) {
        self.0.fetch_or(1, Ordering::Relaxed);
    }

    /// The bytes of each plane that is not among them.
    pub(crate) fn others(&self, layout: &FrameLayout) -> impl Iterator<Item = Range<usize>> {
        let written = self.0.load(Ordering::Relaxed);
        let planes = layout.planes().iter().enumerate();
        planes.filter(move |(index, _)| written & 1 << index == 0).map(|(_, plane)| plane.range())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(Ordering::Relaxed) == 0
    }

    /// For a slot that is an image, whose old pixels would cost a pass to clear.
    pub(crate) fn check_any(&self) -> Result<()> {
        if self.is_empty() {
            return Err(Error::invalid("self", "nothing was written to the slot's image"));
        }
        Ok(())
    }
}
