//! A framebuffer's attachment as a tight device array.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use crate::cuda::{Span, Stream, View};
use crate::gl::{Attachment, Gl, Packer, buffer};
use crate::interop::batch::Mappable;
use crate::interop::batch::sealed::{Member, Token};
use crate::interop::owned::Lendable;
use crate::interop::owned::sealed::{Held, Kind, Lend};
use crate::interop::{Interop, MappedGuard, ReadOnly, Untyped};
use crate::layout::{PictureLayout, Pixel, PixelFormat};
use crate::storage::{Batch, RegisterFlags, Resource, Storage, Turn, Usage};
use crate::{Error, Result, RowOrder};

impl Interop {
    /// Makes room for capturing `width` × `height` pixels as `P`.
    pub fn create_capture<P: Pixel>(&self, width: u32, height: u32) -> Result<Capture<P>> {
        Capture::new(self, Some([width, height]), Some(P::FORMAT))
    }

    /// Makes a capture that asks GL, in each frame, for whichever of the size and format you leave out.
    ///
    /// An attachment's own format is the smallest that holds all its values. Depth is `R32F`, and
    /// stencil `R8UI`. Its size ends where GL's reading does, at the smallest attachment. GL cannot
    /// tell the size of a window.
    pub fn create_untyped_capture(
        &self,
        size: Option<(u32, u32)>,
        format: Option<PixelFormat>,
    ) -> Result<Capture<Untyped>> {
        Capture::new(self, size.map(Into::into), format)
    }
}

/// Turns a framebuffer's attachment into a tight device array, each frame, without allocating.
///
/// It also serves what CUDA cannot register: depth, stencil, multisampled and packed formats, and
/// the window. The lower left corner is captured. GL's state is as it was afterwards, but for
/// [a debug label](#cost).
///
/// A source that is smaller than the capture is an error, or where GL cannot tell its size, gives
/// zeros for the rest. A window's hidden pixels are undefined.
///
/// ```no_run
/// # use cuda_gl_interop::{Attachment, Interop, Result, RowOrder, format::R32F, glow};
/// # fn sense(interop: &Interop, scene: glow::Framebuffer) -> Result<()> {
/// # let stream = interop.cuda().new_stream()?;
/// let mut capture = interop.create_capture::<R32F>(640, 480)?;
/// let depth = capture.map(Attachment::depth(scene), RowOrder::TopFirst, &stream)?;
/// let on_host: Vec<f32> = stream.clone_dtoh(&depth)?;
/// # Ok(()) }
/// ```
///
/// # Values
///
/// The pixels are those of your own resolve and `glReadPixels`, so `GL_FRAMEBUFFER_SRGB` decides how
/// sRGB samples are averaged. Converted values are rounded as the GPU does it. GL cannot tell the
/// size of a window, nor before GL 4.5 that of any texture but a 2D one. Outside such a source, alpha
/// can be 1.
///
/// # Cost
///
/// The first capture of an attachment at a size waits for GL, and gives it a debug label. Each capture
/// waits while the attachment is deleted, and its name belongs to an object of another size.
///
/// A compute shader packs the pixels, in either row order. It reads a single-sampled 2D texture, and
/// on NVIDIA's GL a renderbuffer, in place. An object with a label of yours takes one blit more, and so
/// do the window, a change of the channels' type, and everything in GLES. Multisampling adds at most
/// one more.
///
/// The rest is left to `glReadPixels`, and so perhaps to the CPU: stencil; signed normalised colour;
/// sRGB as anything but four bytes; integers of another width; and all where a compute shader cannot
/// run. That is in a GL that lacks them or has `KHR_no_error` on, under conditional rendering or
/// transform feedback, and while the program in use is deleted, has subroutines or is a pipeline.
#[derive(Debug)]
pub struct Capture<P> {
    /// What the caller fixed. The rest follows the attachment.
    size: Option<[u32; 2]>,
    format: Option<PixelFormat>,
    /// What the last capture is, or before the first, what there is room for.
    picture: PictureLayout,
    pub(crate) buffer: Resource,
    packer: Packer,
    pub(crate) interop: Interop,
    pixel: PhantomData<P>,
}

fn new_buffer(interop: &Interop, picture: PictureLayout) -> Result<Resource> {
    // The shader writes whole words.
    let bytes = picture.byte_len()?.next_multiple_of(4);
    let object = buffer::create(interop.enter()?, bytes)?;
    let flags = RegisterFlags::READ_ONLY;
    let storage = Storage::register(object, interop.route(), bytes, flags, interop.idle_stream())?;
    Resource::private(storage, flags)
}

impl<P> Capture<P> {
    fn new(interop: &Interop, size: Option<[u32; 2]>, format: Option<PixelFormat>) -> Result<Self> {
        let [width, height] = size.unwrap_or([1, 1]);
        let first_format = format.unwrap_or(PixelFormat::R8);
        let picture = PictureLayout::new(first_format, width, height, RowOrder::BottomFirst);
        Ok(Self {
            size,
            format,
            picture,
            buffer: new_buffer(interop, picture)?,
            packer: Packer::default(),
            interop: interop.clone(),
            pixel: PhantomData,
        })
    }

    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        (self.picture.width, self.picture.height)
    }

    /// The format, size and row order of the last capture.
    pub fn picture(&self) -> PictureLayout {
        self.picture
    }

    /// What capturing `attachment` now would give, or why it would be refused. This captures nothing.
    pub fn describe(&self, attachment: Attachment, order: RowOrder) -> Result<PictureLayout> {
        let gl = self.interop.enter()?;
        attachment.read(gl, self.size, self.format, |reading| Ok(reading.picture(order)))
    }

    /// Captures without mapping. Give the result to [`Interop::map_all`], so that colour, depth and
    /// ids cost one hand-over.
    pub fn pack(&mut self, attachment: Attachment, order: RowOrder) -> Result<&mut Self> {
        let context = self.interop.context().clone();
        let gl = context.enter()?;
        self.end_turns(gl)?;
        // The GPU then draws while the host checks the attachment.
        gl.start();
        attachment.read(gl, self.size, self.format, |reading| {
            self.make_room(reading.picture(order))?;
            self.packer.pack(reading, (&self.buffer.storage.object, 0), order)
        })?;
        self.picture.row_order = Some(order);
        Ok(self)
    }

    /// Changes the size. On failure the old size still works.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.end_turns(self.interop.enter()?)?;
        self.make_room(PictureLayout { width, height, ..self.picture })?;
        self.size = Some([width, height]);
        Ok(())
    }

    fn make_room(&mut self, picture: PictureLayout) -> Result<()> {
        if (picture.format, picture.extent()) != (self.picture.format, self.picture.extent()) {
            self.buffer = new_buffer(&self.interop, picture)?;
            self.picture = picture;
        }
        Ok(())
    }

    fn end_turns(&self, gl: Gl<'_>) -> Result<()> {
        Resource::end_turns(gl, [&self.buffer].into_iter())
    }

    /// Only during a turn.
    fn span<T>(&self) -> Span<'_> {
        self.buffer.picture_span::<T>(self.picture)
    }

    /// `T` is `P`'s element, or a byte.
    fn map_as<T>(
        &mut self,
        attachment: Attachment,
        order: RowOrder,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedGuard<'_, T, ReadOnly>> {
        Stream::within(stream, self.interop.cuda())?;
        self.pack(attachment, order)?;
        let turn = Turn::of(&mut self.buffer, Usage::Read, stream)?;
        Ok(MappedGuard::new(self.span::<T>(), turn))
    }
}

impl<P: Pixel> Capture<P> {
    /// Captures what GL has drawn so far, and maps it for CUDA.
    pub fn map(
        &mut self,
        attachment: Attachment,
        order: RowOrder,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedGuard<'_, P::Element, ReadOnly>> {
        self.map_as(attachment, order, stream)
    }
}

impl Capture<Untyped> {
    /// Captures what GL has drawn so far, and maps it for CUDA as bytes that know their picture.
    pub fn map(
        &mut self,
        attachment: Attachment,
        order: RowOrder,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedGuard<'_, u8, ReadOnly>> {
        self.map_as(attachment, order, stream)
    }
}

macro_rules! mappable_capture {
    ([$($generics:tt)*] $pixel:ty => $element:ty) => {
        impl<$($generics)*> Mappable for &mut Capture<$pixel> {
            type Views<'a> = View<'a, $element> where Self: 'a;
        }

        impl<$($generics)*> Member for &mut Capture<$pixel> {
            fn join(&mut self, _: Token, batch: &mut Batch<'_>) -> Result<()> {
                batch.add(&mut self.buffer, Usage::Read)
            }

            fn views(&mut self, _: Token) -> <Self as Mappable>::Views<'_> {
                View::new(self.span::<$element>())
            }
        }
    };
}

mappable_capture!([P: Pixel] P => P::Element);
mappable_capture!([] Untyped => u8);

impl<P> Lendable for Capture<P> {}

impl<P> Lend for Capture<P> {
    fn lend(&mut self, _: Token, batch: &mut Batch<'_>, usage: Usage) -> Result<Held> {
        if usage != Usage::Read {
            return Err(Error::invalid("usage", "a capture can only be read"));
        }
        batch.add(&mut self.buffer, usage)?;
        Ok(Held(Kind::Memory(self.buffer.clone(), Some(self.picture))))
    }
}
