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
//!
//! # What can wait
//!
//! | At the GL end | Waits for |
//! | --- | --- |
//! | `resize`, the drop, and a `latest` at which the ring gains a slot | A kernel, at times |
//! | `flush`; the copy of the host-copy route; `publish` on the Shared route in GLES, or before CUDA 12.2 | GL |
//! | GL's next commands, on the Mapped route | The driver's unmap. With more busy streams than the GPU has queues, that waits for a kernel |
//!
//! Under [`Policy::Newest`] the window never holds the worker up, so that runs flat out unless it
//! paces itself.
//!
//! # How it ends
//!
//! When either end is dropped, by a panic too, the other gets
//! [`Error::Disconnected`](crate::Error::Disconnected) after the frames already published. Only
//! [`GlReceiver::latest`] goes on giving a finished worker's last frame.
//!
//! After a kernel fault, both ends get an error whose cause is
//! [`BrokenContext`](crate::Cause::BrokenContext), and the [`wake`](ChannelOptions::wake) callback
//! runs. No unfinished frame is delivered.
//!
//! Neither `publish` nor dropping the worker's end waits for its kernels. Synchronize its stream
//! before their module is dropped.
//!
//! # When memory is freed
//!
//! Freeing can wait for running kernels, so only `resize` and the drop free storage. A slot of the
//! old size that is in flight at a resize keeps its memory until the next resize or the drop.
//!
//! Dropping the GL end frees every slot but one that the worker has on loan. Frames that a
//! [`CudaReceiver`] has yet to read stay as CUDA memory with no GL object. On the Mapped route, a
//! slot that is still on loan when the [`Interop`] goes is leaked.

// The four ends are typed skins on `frames`. `delivery` is what the two ends of a channel share,
// and `gl_end` and `cuda_end` what one side does in either direction. `gl_display` has the
// frame that a window shows, and `image` marks slots that are textures.
mod cuda_end;
mod cuda_receiver;
mod cuda_sender;
mod delivery;
mod gl_display;
mod gl_end;
mod gl_frame;
mod gl_receiver;
mod gl_sender;
mod image;
mod options;

pub use self::cuda_receiver::{CudaFrame, CudaReceiver};
pub use self::cuda_sender::{CudaSender, CudaSlot};
use self::gl_end::{Form, GlEnd, Writer};
pub use self::gl_frame::GlFrame;
pub use self::gl_receiver::GlReceiver;
pub use self::gl_sender::{GlSender, GlSlot};
pub use self::image::Image;
pub use self::options::ChannelOptions;
use crate::frames::Description;
pub use crate::frames::ring::{Counts, Policy};
use crate::gl::ImageShape;
use crate::interop::Interop;
use crate::layout::element::byte_size;
use crate::layout::{ElementType, FrameLayout, Pixel, Planes, Scalar, TensorLayout};
use crate::{Element, Result};

/// Makes a channel in which a CUDA worker writes frames of `width` × `height` `T`s, each with a
/// value of type `V`, and the GL thread shows them. For vertices, use a height of 1.
pub fn cuda_to_gl<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
) -> Result<(CudaSender<T, V>, GlReceiver<T, V>)> {
    let end = of_buffers::<T, V>(interop, width, height, options, Writer::Cuda)?;
    Ok((CudaSender::new(end.cuda_end()), GlReceiver::new(end)))
}

/// Makes a channel in which the GL thread renders or captures frames, and a CUDA worker reads them.
pub fn gl_to_cuda<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
) -> Result<(GlSender<T, V>, CudaReceiver<T, V>)> {
    let end = of_buffers::<T, V>(interop, width, height, options, Writer::Gl)?;
    let receiver = CudaReceiver::new(end.cuda_end());
    Ok((GlSender::new(end)?, receiver))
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
    let end = of_images::<P, V>(interop, shape, options, Writer::Cuda)?;
    Ok((CudaSender::new(end.cuda_end()), GlReceiver::new(end)))
}

/// Makes a channel in which the GL thread draws into textures, and a CUDA worker reads them.
#[allow(clippy::type_complexity)]
pub fn gl_to_cuda_images<P: Pixel, V>(
    interop: &Interop,
    shape: ImageShape,
    options: ChannelOptions,
) -> Result<(GlSender<Image<P>, V>, CudaReceiver<Image<P>, V>)> {
    let end = of_images::<P, V>(interop, shape, options, Writer::Gl)?;
    let receiver = CudaReceiver::new(end.cuda_end());
    Ok((GlSender::new(end)?, receiver))
}

/// Makes a channel in which a CUDA worker writes frames of named planes, which GL gets as ranges of
/// one buffer, or as textures.
pub fn cuda_to_gl_planes<V>(
    interop: &Interop,
    layout: &FrameLayout,
    options: ChannelOptions,
) -> Result<(CudaSender<Planes, V>, GlReceiver<Planes, V>)> {
    let end = of_planes(interop, layout, options, Writer::Cuda)?;
    Ok((CudaSender::new(end.cuda_end()), GlReceiver::new(end)))
}

/// Makes a channel in which the GL thread captures or writes frames of named planes, and a CUDA
/// worker reads them.
pub fn gl_to_cuda_planes<V>(
    interop: &Interop,
    layout: &FrameLayout,
    options: ChannelOptions,
) -> Result<(GlSender<Planes, V>, CudaReceiver<Planes, V>)> {
    let end = of_planes(interop, layout, options, Writer::Gl)?;
    let receiver = CudaReceiver::new(end.cuda_end());
    Ok((GlSender::new(end)?, receiver))
}

fn of_planes<V>(
    interop: &Interop,
    layout: &FrameLayout,
    options: ChannelOptions,
    writer: Writer,
) -> Result<GlEnd<V>> {
    GlEnd::new(interop, Form::Planes, Description::of_planes(layout), options, writer)
}

fn of_images<P: Pixel, V>(
    interop: &Interop,
    shape: ImageShape,
    options: ChannelOptions,
    writer: Writer,
) -> Result<GlEnd<V>> {
    let form = Form::Image(shape, P::FORMAT);
    GlEnd::new(interop, form, form.describe(shape.width, shape.height)?, options, writer)
}

fn of_buffers<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
    writer: Writer,
) -> Result<GlEnd<V>> {
    byte_size::<T>(1)?;
    let element = ElementType::of::<T>();
    if element == ElementType::ANY {
        let bytes = TensorLayout::new(Scalar::U8, &[height as usize, width as usize])?;
        return of_planes(interop, &FrameLayout::unnamed(bytes, true), options, writer);
    }
    let form = Form::Buffer(element);
    GlEnd::new(interop, form, form.describe(width, height)?, options, writer)
}
