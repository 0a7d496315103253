//! A registered image that is copied into tight rows whenever it is mapped.
#![allow(unsafe_code)]

use crate::cuda::Direction::FromArray;
use crate::cuda::{ArrayCopy, ArrayKind, DeviceMemory, Linear, Span};
use crate::gl::{Gl, GlObject, Image, ImageShape, Part, Unbound};
use crate::interop::{Base, ImageLink, Interop, Link, RegisterFlags, Registered};
use crate::layout::PixelFormat;
use crate::storage::{Contents, Registration};
use crate::{Result, RowOrder};

#[derive(Debug)]
pub(super) struct StagedLink {
    pub link: ImageLink,
    pub turns_over: bool,
    rows: DeviceMemory,
}

impl StagedLink {
    pub(super) fn register(
        interop: &Interop,
        gl: Gl<'_>,
        [width, height]: [u32; 2],
        format: PixelFormat,
    ) -> Result<Registered<Self>> {
        let image = Image::create(gl, ImageShape::texture_2d(width, height), format)?;
        let rows = DeviceMemory::new(interop.cuda(), image.part_bytes(0)?)?;
        let link = ImageLink::register(interop, image, RegisterFlags::READ_ONLY)?;
        Ok(Registered::new(interop, Self { link, turns_over: false, rows }))
    }

    /// Only while mapped.
    pub(super) fn span(&self) -> Span<'_> {
        let ImageShape { width, height, .. } = self.link.image.shape;
        let len = width as usize * height as usize;
        Span { pointer: self.rows.pointer(), len, order: &self.base().order, picture: None }
    }
}

impl Link for StagedLink {
    fn base(&self) -> &Base {
        self.link.base()
    }

    fn base_mut(&mut self) -> &mut Base {
        self.link.base_mut()
    }

    fn object(&self) -> &GlObject {
        self.link.object()
    }

    fn registration(&self) -> Option<&Registration> {
        self.link.registration()
    }

    fn check_storage(&self, gl: Gl<'_>) -> Result<()> {
        self.link.check_storage(gl)
    }

    fn unbind(&self, _: &mut Unbound<'_>) -> Result<()> {
        Ok(())
    }

    fn to_cuda(&self, gl: Gl<'_>) -> Result<()> {
        self.link.to_cuda(gl)?;
        let (Image { shape, format, .. }, stream) = (&self.link.image, self.base().order.stream());
        self.link.with_objects(Part::default(), |objects| {
            let copy = ArrayCopy::whole(objects.array(), shape.extent(0), format.pixel_bytes());
            let rows = self.rows.pointer();
            // SAFETY: the rows hold the image, and this stream comes after their last readers.
            unsafe {
                // Making a surface object costs one more switch between GL and CUDA.
                if !self.turns_over {
                    return copy.run(Linear::Device(rows), FromArray, stream);
                }
                let surface = (objects.surface()?, ArrayKind::Flat);
                self.link.kernels.copy(
                    &copy,
                    surface,
                    (rows, RowOrder::TopFirst),
                    FromArray,
                    stream,
                )
            }
        })
    }

    fn to_gl(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        self.link.to_gl(gl, contents)
    }

    fn before_unregistering(&self) -> Result<()> {
        self.base().order.finish()?;
        self.link.before_unregistering()
    }
}
