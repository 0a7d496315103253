//! The public entry points: they borrow the caller's memory, and launch one kernel.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut};

use super::kernels::{TENSOR_GROUPS, VIDEO_GROUPS, tensor_launch, video_launch};
use super::layout::{Layout, VideoPlanes};
use super::memory::{as_known, check_element, check_rows, check_tensor};
use super::options::Conversion;
use super::pixels::{PixelSide, PixelSource, PixelTarget, Way};
use super::plan::plan;
use super::video::VideoJob;
use crate::cuda::module::embedded_ptx;
use crate::cuda::rows::check_room;
use crate::cuda::{Lease, Module, Stream};
use crate::error::{Error, Result};
use crate::layout::{Element, TensorLayout};
use crate::sys::cuda_types::DevicePointer;

/// The conversion kernels, for one CUDA context. Needs no GL.
///
/// Everything is checked before anything is written. Dropping it waits for its queued conversions.
///
/// Each kind of conversion loads its kernels at its first use, so keep the converter. As for any
/// CUDA kernel, the load waits for those that are running; [`load_all`](Self::load_all) does it early.
///
/// The memory of a tensor or a video holds the layout's own scalars, or bytes; half floats may also
/// be `u16`s, and a tensor's pixels of four bytes `u32`s.
///
/// Another library's memory is a [`ForeignSlice`](crate::ForeignSlice). Contiguous tensors whose
/// width is a multiple of 4 are the fastest. Keep the converter for as long as a CUDA graph with its
/// kernels can run.
#[derive(Debug)]
pub struct Converter {
    tensor_kernels: Module,
    video_kernels: Module,
}

impl Converter {
    /// Make one for a context, not one for each frame.
    pub fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        Ok(Self {
            tensor_kernels: Module::new(cuda, embedded_ptx!("convert")),
            video_kernels: Module::new(cuda, embedded_ptx!("convert_video")),
        })
    }

    /// Loads every kernel now, so that no later conversion waits for another stream's work.
    ///
    /// Call it before you start long or persistent kernels. Otherwise the first conversion with each
    /// direction, format and scalar may wait for them; a new size never does. The driver takes about
    /// two seconds to compile them all, and then caches them.
    pub fn load_all(&self) -> Result<()> {
        let modules =
            [(&self.tensor_kernels, &TENSOR_GROUPS[..]), (&self.video_kernels, &VIDEO_GROUPS)];
        for (module, groups) in modules {
            for &(from_image, to_image) in groups {
                module.load(from_image)?;
                module.load(to_image)?;
            }
        }
        Ok(())
    }

    /// Converts a picture of any format into the tensor that `layout` describes.
    ///
    /// What lies between the tensor's scalars is left as it is.
    pub fn to_tensor<T: Element>(
        &self,
        source: impl PixelSource,
        target: &mut impl DevicePtrMut<T>,
        layout: &TensorLayout,
        conversion: &Conversion,
        stream: &CudaStream,
    ) -> Result<()> {
        check_tensor::<T>("target", target.len(), layout)?;
        let target = Lease::write(target, stream)?;
        // SAFETY: the target holds the layout, and may be written.
        unsafe { self.launch_tensor(Way::FromImage, source, &target, layout, conversion, stream) }
    }

    /// Converts the tensor that `layout` describes into a picture of any format.
    ///
    /// It undoes [`to_tensor`](Self::to_tensor) with the same `conversion`.
    pub fn from_tensor<T: Element>(
        &self,
        source: &impl DevicePtr<T>,
        layout: &TensorLayout,
        target: impl PixelTarget,
        conversion: &Conversion,
        stream: &CudaStream,
    ) -> Result<()> {
        check_tensor::<T>("source", source.len(), layout)?;
        let source = Lease::read(source, stream)?;
        // SAFETY: the source holds the layout, and a `PixelTarget` may be written.
        unsafe { self.launch_tensor(Way::ToImage, target, &source, layout, conversion, stream) }
    }

    /// Converts the video frame that `layout` describes into an RGB or RGBA picture.
    ///
    /// Its channels are `u8` or `u16` over their full range, or floats from 0 to 1.
    pub fn to_rgba<T: Element>(
        &self,
        source: &impl DevicePtr<T>,
        layout: &Layout,
        target: impl PixelTarget,
        stream: &CudaStream,
    ) -> Result<()> {
        let planes = joined_planes::<T>(layout, "source", source.len())?;
        let source = Lease::read(source, stream)?;
        let starts = planes.starts.map(|start| source.pointer + start as u64);
        // SAFETY: the source holds the planes, and a `PixelTarget` may be written.
        unsafe { self.launch_video(Way::ToImage, target, layout, &planes, starts, stream) }
    }

    /// Converts an RGB or RGBA picture into the video frame that `layout` describes.
    ///
    /// Float channels are clamped to 0 to 1. Padding between rows is left as it is.
    pub fn from_rgba<T: Element>(
        &self,
        source: impl PixelSource,
        target: &mut impl DevicePtrMut<T>,
        layout: &Layout,
        stream: &CudaStream,
    ) -> Result<()> {
        let planes = joined_planes::<T>(layout, "target", target.len())?;
        let target = Lease::write(target, stream)?;
        let starts = planes.starts.map(|start| target.pointer + start as u64);
        // SAFETY: the target holds the planes, and may be written.
        unsafe { self.launch_video(Way::FromImage, source, layout, &planes, starts, stream) }
    }

    /// [`to_rgba`](Self::to_rgba) for NV12 or P010 whose luma and chroma are separate allocations.
    pub fn planes_to_rgba<T: Element>(
        &self,
        (luma, chroma): (&impl DevicePtr<T>, &impl DevicePtr<T>),
        layout: &Layout,
        target: impl PixelTarget,
        stream: &CudaStream,
    ) -> Result<()> {
        let planes =
            separate_planes::<T>(layout, &[("luma", luma.len()), ("chroma", chroma.len())])?;
        let luma = Lease::read(luma, stream)?;
        let chroma = Lease::read(chroma, stream)?;
        let starts = [luma.pointer, chroma.pointer, 0];
        // SAFETY: each allocation holds its plane, and a `PixelTarget` may be written.
        unsafe { self.launch_video(Way::ToImage, target, layout, &planes, starts, stream) }
    }

    /// [`from_rgba`](Self::from_rgba) for NV12 or P010 whose luma and chroma are separate allocations.
    pub fn planes_from_rgba<T: Element>(
        &self,
        source: impl PixelSource,
        (luma, chroma): (&mut impl DevicePtrMut<T>, &mut impl DevicePtrMut<T>),
        layout: &Layout,
        stream: &CudaStream,
    ) -> Result<()> {
        let planes =
            separate_planes::<T>(layout, &[("luma", luma.len()), ("chroma", chroma.len())])?;
        let luma = Lease::write(luma, stream)?;
        let chroma = Lease::write(chroma, stream)?;
        let starts = [luma.pointer, chroma.pointer, 0];
        // SAFETY: each allocation holds its plane, and may be written.
        unsafe { self.launch_video(Way::FromImage, source, layout, &planes, starts, stream) }
    }

    /// [`to_rgba`](Self::to_rgba) for I420 or I444 whose Y, Cb and Cr are separate allocations.
    pub fn three_planes_to_rgba<T: Element>(
        &self,
        [luma, cb, cr]: [&impl DevicePtr<T>; 3],
        layout: &Layout,
        target: impl PixelTarget,
        stream: &CudaStream,
    ) -> Result<()> {
        let lengths = [("luma", luma.len()), ("cb", cb.len()), ("cr", cr.len())];
        let planes = separate_planes::<T>(layout, &lengths)?;
        let leases =
            [Lease::read(luma, stream)?, Lease::read(cb, stream)?, Lease::read(cr, stream)?];
        let starts = leases.each_ref().map(|lease| lease.pointer);
        // SAFETY: each allocation holds its plane, and a `PixelTarget` may be written.
        unsafe { self.launch_video(Way::ToImage, target, layout, &planes, starts, stream) }
    }

    /// [`from_rgba`](Self::from_rgba) for I420 or I444 whose Y, Cb and Cr are separate allocations.
    pub fn three_planes_from_rgba<T: Element>(
        &self,
        source: impl PixelSource,
        [luma, cb, cr]: [&mut impl DevicePtrMut<T>; 3],
        layout: &Layout,
        stream: &CudaStream,
    ) -> Result<()> {
        let lengths = [("luma", luma.len()), ("cb", cb.len()), ("cr", cr.len())];
        let planes = separate_planes::<T>(layout, &lengths)?;
        let leases =
            [Lease::write(luma, stream)?, Lease::write(cb, stream)?, Lease::write(cr, stream)?];
        let starts = leases.each_ref().map(|lease| lease.pointer);
        // SAFETY: each allocation holds its plane, and may be written.
        unsafe { self.launch_video(Way::FromImage, source, layout, &planes, starts, stream) }
    }

    /// # Safety
    /// `tensor` holds `layout` and is leased for `stream`. The side that `way` names may be written.
    unsafe fn launch_tensor(
        &self,
        way: Way,
        picture: impl PixelSide,
        tensor: &Lease<'_>,
        layout: &TensorLayout,
        conversion: &Conversion,
        stream: &CudaStream,
    ) -> Result<()> {
        let on = Stream::within(stream, self.tensor_kernels.cuda())?;
        let argument = way.choose(("target", "source"));
        let layout = as_known(argument, layout, tensor.picture)?;
        picture.with_pixels(stream, |pixels| {
            if layout.row_order().is_some() || conversion.region.is_some() {
                pixels.check_has_top()?;
            }
            let fit = conversion.fit(way, &pixels.picture, &layout)?;
            check_rows(argument, &layout, &fit, tensor.picture)?;
            let [_, _, pictures] = fit.batch;
            let job = plan(way, fit, pixels, (tensor.pointer, &layout), conversion)?;
            let launch = tensor_launch(&job, way, pictures);
            // SAFETY: the job stays within the two sides, which are lent for work on this stream.
            unsafe { self.tensor_kernels.launch(launch, &job, on) }
        })
    }

    /// # Safety
    /// `planes` are the layout's, and lie at `starts` in memory that is leased for `stream`. The
    /// side that `way` names may be written.
    unsafe fn launch_video(
        &self,
        way: Way,
        picture: impl PixelSide,
        layout: &Layout,
        planes: &VideoPlanes,
        starts: [DevicePointer; 3],
        stream: &CudaStream,
    ) -> Result<()> {
        let on = Stream::within(stream, self.video_kernels.cuda())?;
        picture.with_pixels(stream, |pixels| {
            let job = VideoJob::new(way, pixels, layout, planes, starts)?;
            let launch = video_launch(&job, way, layout);
            // SAFETY: the job stays within the two sides, which are lent for work on this stream.
            unsafe { self.video_kernels.launch(launch, &job, on) }
        })
    }
}

/// The layout's planes, if `len` elements hold them all.
fn joined_planes<T: Element>(
    layout: &Layout,
    argument: &'static str,
    len: usize,
) -> Result<VideoPlanes> {
    let planes = layout.planes()?;
    check_element::<T>(argument, layout.encoding.scalar())?;
    check_room::<T>(argument, len, planes.end)?;
    Ok(planes)
}

/// The layout's planes, if each fits an allocation of the given name and length.
fn separate_planes<T: Element>(
    layout: &Layout,
    allocations: &[(&'static str, usize)],
) -> Result<VideoPlanes> {
    if layout.encoding.planes() != allocations.len() {
        let problem = "NV12 and P010 have a luma and a chroma plane, and I420 and I444 have three";
        return Err(Error::invalid("layout", problem));
    }
    let planes = layout.planes()?;
    for (&(name, len), size) in allocations.iter().zip(planes.sizes) {
        check_element::<T>(name, layout.encoding.scalar())?;
        check_room::<T>(name, len, size)?;
    }
    Ok(planes)
}
