//! Frames between a CUDA worker thread and the GL thread.
//!
//! A channel is a ring of slots, made on the GL thread. Its CUDA end is `Send` and needs no GL
//! context. Its GL end takes frames without waiting and queues no kernel or copy, so the window stays
//! smooth however long the worker's kernels run. To end it, drop the GL end and join the worker, while the
//! [`Interop`] and its GL context are still there.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use cuda_gl_interop::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
//! # use cuda_gl_interop::{Interop, Result, format::Rgba8};
//! use cuda_gl_interop::channel::{self, ChannelOptions};
//!
//! # fn run(interop: &Interop, kernel: CudaFunction, config: LaunchConfig) -> Result<()> {
//! let (mut sender, mut receiver) = channel::cuda_to_gl::<[u8; 4], ()>(interop, 1280, 720, ChannelOptions::new())?;
//! let stream = interop.cuda().new_stream()?;
//! std::thread::spawn(move || -> Result<()> {
//!     loop {
//!         let mut slot = sender.acquire(&stream, Duration::MAX)?;
//!         unsafe { stream.launch_builder(&kernel).arg(&mut slot).launch(config) }?;
//!         slot.publish(())?;
//!     }
//! });
//! loop {
//!     if let Some(mut frame) = receiver.latest()? {
//!         let texture = frame.texture::<Rgba8>()?;
//!         // Draw it.
//!     }
//! }
//! # }
//! ```

// The four ends are typed skins on `frames`. `delivery` is what the two ends of a channel share,
// and `gl_end` and `cuda_end` what one side does in either direction. `image` adds slots that are
// textures, and `uploads` has the textures that a received buffer is copied into.
mod cuda_end;
mod cuda_receiver;
mod cuda_sender;
mod delivery;
mod gl_end;
mod gl_receiver;
mod gl_sender;
mod image;
mod options;
mod uploads;

pub use self::cuda_receiver::{CudaFrame, CudaReceiver};
pub use self::cuda_sender::{CudaSender, CudaSlot};
use self::delivery::Extent;
use self::gl_end::{Form, GlEnd, Writer};
pub use self::gl_receiver::{GlFrame, GlReceiver};
pub use self::gl_sender::{GlSender, GlSlot};
pub use self::image::Image;
pub use self::options::ChannelOptions;
pub use crate::frames::ring::{Counts, Policy};
use crate::gl::ImageShape;
use crate::interop::Interop;
use crate::layout::Pixel;
use crate::layout::frame::{ElementType, FrameLayout, Planes};
use crate::layout::{Scalar, TensorLayout};
use crate::{Element, Result};

/// Makes a channel in which a CUDA worker writes frames of `width` × `height` `T`s, each with a
/// value of type `V`, and the GL thread shows them. For vertices, use a height of 1.
pub fn cuda_to_gl<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
) -> Result<(CudaSender<T, V>, GlReceiver<T, V>)> {
    let end = GlEnd::new(interop, buffers::<T>(width, height)?, options, Writer::Cuda)?;
    Ok((CudaSender::new(end.cuda_end()), GlReceiver::new(end)))
}

/// Makes a channel in which the GL thread renders or captures frames, and a CUDA worker reads them.
pub fn gl_to_cuda<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
) -> Result<(GlSender<T, V>, CudaReceiver<T, V>)> {
    let end = GlEnd::new(interop, buffers::<T>(width, height)?, options, Writer::Gl)?;
    let receiver = CudaReceiver::new(end.cuda_end());
    Ok((GlSender::new(end), receiver))
}

/// Makes a channel in which a CUDA worker writes textures, which GL samples with no upload.
///
/// `resize` changes their width and height, and keeps the rest of the shape.
#[allow(clippy::type_complexity)]
pub fn cuda_to_gl_images<P: Pixel, V>(
    interop: &Interop,
    shape: ImageShape,
    options: ChannelOptions,
) -> Result<(CudaSender<Image<P>, V>, GlReceiver<Image<P>, V>)> {
    let end = GlEnd::new(interop, images::<P>(shape), options, Writer::Cuda)?;
    Ok((CudaSender::new(end.cuda_end()), GlReceiver::new(end)))
}

/// Makes a channel in which the GL thread draws into textures, and a CUDA worker reads them.
#[allow(clippy::type_complexity)]
pub fn gl_to_cuda_images<P: Pixel, V>(
    interop: &Interop,
    shape: ImageShape,
    options: ChannelOptions,
) -> Result<(GlSender<Image<P>, V>, CudaReceiver<Image<P>, V>)> {
    let end = GlEnd::new(interop, images::<P>(shape), options, Writer::Gl)?;
    let receiver = CudaReceiver::new(end.cuda_end());
    Ok((GlSender::new(end), receiver))
}

/// Makes a channel in which a CUDA worker writes frames of named planes, which GL gets as ranges of
/// one buffer, or as textures.
pub fn cuda_to_gl_planes<V>(
    interop: &Interop,
    layout: &FrameLayout,
    options: ChannelOptions,
) -> Result<(CudaSender<Planes, V>, GlReceiver<Planes, V>)> {
    let end = GlEnd::new(interop, planes(layout), options, Writer::Cuda)?;
    Ok((CudaSender::new(end.cuda_end()), GlReceiver::new(end)))
}

/// Makes a channel in which the GL thread captures or writes frames of named planes, and a CUDA
/// worker reads them.
pub fn gl_to_cuda_planes<V>(
    interop: &Interop,
    layout: &FrameLayout,
    options: ChannelOptions,
) -> Result<(GlSender<Planes, V>, CudaReceiver<Planes, V>)> {
    let end = GlEnd::new(interop, planes(layout), options, Writer::Gl)?;
    let receiver = CudaReceiver::new(end.cuda_end());
    Ok((GlSender::new(end), receiver))
}

fn planes(layout: &FrameLayout) -> (Form, Extent) {
    (Form::Buffer { element_bytes: 1 }, Extent::of_planes(layout))
}

fn images<P: Pixel>(shape: ImageShape) -> (Form, Extent) {
    (Form::Image(shape, P::FORMAT), Extent::of_size(shape.width, shape.height))
}

fn buffers<T: Element>(width: u32, height: u32) -> Result<(Form, Extent)> {
    if ElementType::of::<T>() == ElementType::ANY && size_of::<T>() != 0 {
        let bytes = TensorLayout::new(Scalar::U8, &[height as usize, width as usize])?;
        return Ok(planes(&FrameLayout::unnamed(bytes, true)));
    }
    Ok((Form::Buffer { element_bytes: size_of::<T>() }, Extent::of_size(width, height)))
}
