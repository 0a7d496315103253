//! The public entry points: they borrow the caller's memory, and launch one kernel.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut};

use super::layout::Layout;
use super::options::Conversion;
use super::pixels::{PixelSource, PixelTarget, Pixels, Storage, Way};
use super::rgba::sealed::Rgba;
use super::rgba::{RgbaChannel, RgbaSource, RgbaTarget};
use super::tensor::TensorKernels;
use super::video::VideoKernels;
use crate::cuda::lease::Lease;
use crate::cuda::rows::check_room;
use crate::cuda::stream::Stream;
use crate::error::Result;
use crate::layout::TensorLayout;
use crate::layout::element::Element;
use crate::sys::cuda_types::DevicePointer;

/// The conversion kernels, loaded into one CUDA context. Needs no GL.
///
/// Sizes are checked before anything is written. Dropping it waits for its queued conversions.
#[derive(Debug)]
pub struct Converter(Kernels);

#[derive(Debug)]
struct Kernels {
    tensor: TensorKernels,
    video: VideoKernels,
}

impl Converter {
    /// Loads the kernels. Do it once, not for each frame.
    pub fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        Ok(Self(Kernels { tensor: TensorKernels::load(cuda)?, video: VideoKernels::load(cuda)? }))
    }

    /// Converts an image of any format into the tensor that `layout` describes.
    ///
    /// `target` may have any element type. What lies between the tensor's scalars is left as it is.
    pub fn to_tensor<T: Element>(
        &self,
        source: impl PixelSource,
        target: &mut impl DevicePtrMut<T>,
        layout: &TensorLayout,
        conversion: &Conversion,
        stream: &CudaStream,
    ) -> Result<()> {
        check_room::<T>("target", target.len(), layout.byte_len())?;
        let on = Stream::within(stream, self.0.tensor.cuda())?;
        let target = Lease::write(target, stream)?;
        source.with_pixels(stream, |pixels| {
            let tensor = (target.pointer, layout);
            // SAFETY: the target holds the layout, and both sides are lent for work on this stream.
            unsafe { self.0.tensor.launch(Way::FromImage, pixels, tensor, conversion, on) }
        })
    }

    /// Converts the tensor that `layout` describes into an image of any format.
    ///
    /// It undoes [`to_tensor`](Self::to_tensor) with the same `conversion`. `source` may have any
    /// element type.
    pub fn from_tensor<T: Element>(
        &self,
        source: &impl DevicePtr<T>,
        layout: &TensorLayout,
        target: impl PixelTarget,
        conversion: &Conversion,
        stream: &CudaStream,
    ) -> Result<()> {
        check_room::<T>("source", source.len(), layout.byte_len())?;
        let on = Stream::within(stream, self.0.tensor.cuda())?;
        let source = Lease::read(source, stream)?;
        target.with_pixels(stream, |pixels| {
            let tensor = (source.pointer, layout);
            // SAFETY: the source holds the layout, a `PixelTarget` may be written, and both sides
            // are lent for work on this stream.
            unsafe { self.0.tensor.launch(Way::ToImage, pixels, tensor, conversion, on) }
        })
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
            self.launch::<C>(Way::ToImage, layout, planes, rgba, stream)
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
            self.launch::<C>(Way::FromImage, layout, planes, rgba, stream)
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
        layout.check_planes::<T>(&[("luma", luma.len()), ("chroma", chroma.len())])?;
        let (luma, chroma) = (Lease::read(luma, stream)?, Lease::read(chroma, stream)?);
        let planes = [luma.pointer, chroma.pointer, 0];
        target.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::ToImage, layout, planes, rgba, stream)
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
        layout.check_planes::<T>(&[("luma", luma.len()), ("chroma", chroma.len())])?;
        let (luma, chroma) = (Lease::write(luma, stream)?, Lease::write(chroma, stream)?);
        let planes = [luma.pointer, chroma.pointer, 0];
        source.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::FromImage, layout, planes, rgba, stream)
        })
    }

    /// [`to_rgba`](Self::to_rgba) for I420 whose Y, Cb and Cr planes are separate allocations.
    pub fn three_planes_to_rgba<T: Element, C: RgbaChannel>(
        &self,
        [luma, cb, cr]: [&impl DevicePtr<T>; 3],
        layout: &Layout,
        target: impl RgbaTarget<C>,
        stream: &CudaStream,
    ) -> Result<()> {
        layout.check_planes::<T>(&[("luma", luma.len()), ("cb", cb.len()), ("cr", cr.len())])?;
        let leases =
            [Lease::read(luma, stream)?, Lease::read(cb, stream)?, Lease::read(cr, stream)?];
        let planes = leases.each_ref().map(|lease| lease.pointer);
        target.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::ToImage, layout, planes, rgba, stream)
        })
    }

    /// [`from_rgba`](Self::from_rgba) for I420 whose Y, Cb and Cr planes are separate allocations.
    pub fn three_planes_from_rgba<T: Element, C: RgbaChannel>(
        &self,
        source: impl RgbaSource<C>,
        [luma, cb, cr]: [&mut impl DevicePtrMut<T>; 3],
        layout: &Layout,
        stream: &CudaStream,
    ) -> Result<()> {
        layout.check_planes::<T>(&[("luma", luma.len()), ("cb", cb.len()), ("cr", cr.len())])?;
        let leases =
            [Lease::write(luma, stream)?, Lease::write(cb, stream)?, Lease::write(cr, stream)?];
        let planes = leases.each_ref().map(|lease| lease.pointer);
        source.with_rgba(layout.size(), stream, |rgba| {
            self.launch::<C>(Way::FromImage, layout, planes, rgba, stream)
        })
    }

    /// The callers have checked that the planes hold the layout, and that `rgba` has its size.
    fn launch<C: RgbaChannel>(
        &self,
        way: Way,
        layout: &Layout,
        planes: [DevicePointer; 3],
        rgba: Rgba,
        stream: &CudaStream,
    ) -> Result<()> {
        let stream = Stream::within(stream, self.0.tensor.cuda())?;
        let planes = layout.visible_planes(planes)?;
        if layout.encoding.is_video() {
            // SAFETY: both sides were checked against the layout, and are ordered on this stream.
            return unsafe { self.0.video.launch::<C>(way, layout, planes, rgba, stream) };
        }
        let pitch = layout.size()[0] as usize * size_of::<[C; 4]>();
        let pixels = Pixels {
            handle: rgba.handle,
            storage: if rgba.is_surface { Storage::Surface2d } else { Storage::Linear { pitch } },
            // Integer images have always been taken as normalised here.
            channel: C::KIND,
            channels: 4,
            is_opaque: false,
            size: layout.size(),
            layers: 1,
            order: rgba.order,
        };
        let (tensor, conversion) = layout.as_tensor(planes, C::KIND)?;
        // SAFETY: the tensor is the visible part of the planes, and both sides are ordered on this
        // stream.
        unsafe { self.0.tensor.launch(way, &pixels, (planes[0], &tensor), &conversion, stream) }
    }
}
