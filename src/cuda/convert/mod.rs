//! Conversions between RGBA and the layouts of cameras, models and video codecs.
//!
//! Each is one kernel launch. The RGBA side is a mapped image, or linear memory with its row order:
//!
//! ```no_run
//! # use cuda_gl_interop::{RegisteredImage, Result, RowOrder, cudarc::driver::CudaSlice, format::Rgba8};
//! use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range};
//!
//! # fn show(image: &mut RegisteredImage<Rgba8>, decoded: &CudaSlice<u8>) -> Result<()> {
//! # let stream = decoded.stream();
//! let converter = Converter::new(stream.context())?;
//! let nv12 = Encoding::Nv12(Matrix::Bt709, Range::Limited);
//! let layout = Layout::new(nv12, 1920, 1080, RowOrder::TopFirst).with_pitch(2048);
//! converter.to_rgba(decoded, &layout, &image.map(stream)?, stream)?;
//! # Ok(()) }
//! ```
#![allow(unsafe_code)]

mod color;
mod layout;
pub(crate) mod rgba;

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut};

pub use self::color::{Matrix, Range};
pub use self::layout::{Encoding, Layout};
use self::rgba::sealed::Rgba;
pub use self::rgba::{RgbaChannel, RgbaSource, RgbaTarget};
use super::lease::Lease;
use super::module::{Module, embedded_ptx};
use super::rows::check_room;
use super::stream::Stream;
use crate::sys::cuda_types::DevicePointer;
use crate::{Element, Error, Result};

/// `Job` in `convert.cu`.
#[repr(C)]
struct Job {
    rgba: u64,
    planes: [DevicePointer; 3],
    pitch: u64,
    width: u32,
    height: u32,
    is_surface: u32,
    is_wide: u32,
    flip: u32,
    /// From one side's code values to the other's: three rows of three factors and an offset.
    matrix: [[f32; 4]; 3],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    ToRgba,
    FromRgba,
}

/// The conversion kernels, loaded into one CUDA context. Needs no GL.
///
/// Sizes are checked before anything is written. Dropping it waits for its queued conversions.
#[derive(Debug)]
pub struct Converter(Module);

impl Converter {
    /// Loads the kernels. Do it once, not for each frame.
    pub fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        Module::load(cuda, embedded_ptx!("convert")).map(Self)
    }

    /// Converts `source`, which holds a picture as `layout` says, to RGBA.
    pub fn to_rgba<T: Element, C: RgbaChannel>(
        &self,
        source: &impl DevicePtr<T>,
        layout: &Layout,
        target: impl RgbaTarget<C>,
        stream: &CudaStream,
    ) -> Result<()> {
        let offsets = layout.plane_offsets::<T>("source", source.len())?;
        let source = Lease::read(source, stream)?;
        let planes = offsets.map(|offset| source.pointer + offset as u64);
        target.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::ToRgba, layout, planes, rgba, stream)
        })
    }

    /// Converts RGBA into `target`, as `layout` says. Padding between rows is left as it is.
    pub fn from_rgba<T: Element, C: RgbaChannel>(
        &self,
        source: impl RgbaSource<C>,
        target: &mut impl DevicePtrMut<T>,
        layout: &Layout,
        stream: &CudaStream,
    ) -> Result<()> {
        let offsets = layout.plane_offsets::<T>("target", target.len())?;
        let target = Lease::write(target, stream)?;
        let planes = offsets.map(|offset| target.pointer + offset as u64);
        source.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::FromRgba, layout, planes, rgba, stream)
        })
    }

    /// [`to_rgba`](Self::to_rgba) for NV12 or P010 whose luma and chroma are separate allocations.
    pub fn planes_to_rgba<T: Element, C: RgbaChannel>(
        &self,
        (luma, chroma): (&impl DevicePtr<T>, &impl DevicePtr<T>),
        layout: &Layout,
        target: impl RgbaTarget<C>,
        stream: &CudaStream,
    ) -> Result<()> {
        check_planes::<T>(layout, luma.len(), chroma.len())?;
        let (luma, chroma) = (Lease::read(luma, stream)?, Lease::read(chroma, stream)?);
        let planes = [luma.pointer, chroma.pointer, 0];
        target.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::ToRgba, layout, planes, rgba, stream)
        })
    }

    /// [`from_rgba`](Self::from_rgba) for NV12 or P010 whose luma and chroma are separate allocations.
    pub fn planes_from_rgba<T: Element, C: RgbaChannel>(
        &self,
        source: impl RgbaSource<C>,
        (luma, chroma): (&mut impl DevicePtrMut<T>, &mut impl DevicePtrMut<T>),
        layout: &Layout,
        stream: &CudaStream,
    ) -> Result<()> {
        check_planes::<T>(layout, luma.len(), chroma.len())?;
        let (luma, chroma) = (Lease::write(luma, stream)?, Lease::write(chroma, stream)?);
        let planes = [luma.pointer, chroma.pointer, 0];
        source.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::FromRgba, layout, planes, rgba, stream)
        })
    }

    fn launch<C: RgbaChannel>(
        &self,
        way: Way,
        layout: &Layout,
        planes: [DevicePointer; 3],
        rgba: Rgba,
        stream: &CudaStream,
    ) -> Result<()> {
        let (stream, encoding) = (Stream::within(stream, self.0.cuda())?, layout.encoding);
        let pitch = layout.row_pitch()? as u64;
        if planes
            .iter()
            .chain([&pitch])
            .any(|address| !address.is_multiple_of(encoding.sample_bytes() as u64))
        {
            return Err(Error::invalid(
                "layout",
                "the pitch and the planes must be aligned to one sample",
            ));
        }
        let [width, height] = layout.size();
        let job = Job {
            rgba: rgba.handle,
            planes,
            pitch,
            width,
            height,
            is_surface: rgba.is_surface.into(),
            is_wide: (size_of::<C>() == 2).into(),
            flip: (rgba.order != layout.order).into(),
            matrix: color::code_matrix(encoding, way, C::MAX)?,
        };
        // A thread converts four pixels of one row, or of two rows that share their chroma.
        let threads =
            [width.div_ceil(4), if encoding.is_video() { height.div_ceil(2) } else { height }, 1];
        // SAFETY: both sides were checked against the layout, and are ordered on this stream.
        unsafe { self.0.launch(encoding.kernel(way), threads, &job, stream) }
    }
}

fn check_planes<T>(layout: &Layout, luma_len: usize, chroma_len: usize) -> Result<()> {
    if !layout.encoding.is_video() {
        return Err(Error::invalid("layout", "only NV12 and P010 have a luma and a chroma plane"));
    }
    let [luma, chroma, _] = layout.plane_sizes()?;
    check_room::<T>("luma", luma_len, luma)?;
    check_room::<T>("chroma", chroma_len, chroma)
}
