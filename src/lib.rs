//! Share GPU memory between CUDA and OpenGL, safely.
//!
//! The application owns its window, its GL context and its CUDA context; this crate borrows them.
//! Its guards go straight into [`cudarc`]'s launches and copies, and the usual mistakes either fail
//! to compile or give an [`Error`] that names the cause.
//!
//! | To | Use |
//! | --- | --- |
//! | Start, where a GL context is current | [`Interop`] |
//! | Fill or read a pixel or vertex buffer | [`RegisteredBuffer`] |
//! | Write or sample a texture or renderbuffer | [`RegisteredImage`] |
//! | Map many objects with one driver call | [`Interop::map_all`] |
//! | The same with formats that are known only at run time | [`Untyped`], [`Interop::map_owned`] |
//! | Get colour, depth or ids as a tight device array | [`Capture`] |
//! | Convert images to and from tensors or video | [`convert`] |
//! | Use another library's device memory or CUDA context | [`ForeignSlice`], [`borrow_cuda_context`] |
//! | Draw one camera or many straight into what CUDA reads | [`RenderTarget`] |
//! | Take turns on one buffer or texture, with no mapping | [`SharedBuffer`], [`SharedImage`] |
//! | Pass frames between a CUDA thread and the GL thread | [`channel`] |
//! | Pass frames or memory to another process | `ipc` |
//! | Give such a frame several named parts | [`FrameLayout`] |
//! | Find out why interop does not work | [`Error::cause`], [`Report`] |
//!
//! ```no_run
//! use cuda_gl_interop::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
//! use cuda_gl_interop::{BufferTarget, Interop, RegisterFlags, Result};
//!
//! fn animate(interop: &Interop, kernel: &CudaFunction) -> Result<()> {
//!     let stream = interop.cuda().new_stream()?;
//!     let mut pixels = interop.create_buffer::<[u8; 4]>(1024 * 1024, RegisterFlags::WRITE_DISCARD)?;
//!     loop {
//!         let mut mapped = pixels.map(&stream)?;
//!         let config = LaunchConfig::for_num_elems(1024 * 1024);
//!         unsafe { stream.launch_builder(kernel).arg(&mut mapped).launch(config) }?;
//!         mapped.unmap()?;
//!
//!         let _bound = pixels.bind(BufferTarget::PixelUnpack)?;
//!         // GL reads the buffer here.
//!     }
//! }
//! ```
#![deny(unsafe_code)]
// Parts of the lower layers serve only `ipc`.
#![cfg_attr(not(ipc), allow(dead_code, unused_imports))]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod capture;
pub mod channel;
pub mod convert;
mod cuda;
mod diagnose;
mod error;
mod frames;
mod gl;
mod interop;
#[cfg(ipc)]
pub mod ipc;
mod layout;
mod storage;
mod sys;

#[cfg(feature = "half")]
pub use half;
pub use {bytemuck, cudarc, glow};

pub use crate::capture::attachment::Capture;
pub use crate::capture::target::{RenderTarget, TargetParts, TargetViews};
pub use crate::cuda::context::{borrow_cuda_context, cuda_context};
pub use crate::cuda::foreign::{ForeignSlice, ForeignSliceMut, OrderedBy};
pub use crate::cuda::view::{View, ViewMut};
pub use crate::diagnose::facts::{CudaDevice, GlDevice, Uuid};
pub use crate::error::{Cause, CudaCode, Diagnosis, Error, Result};
pub use crate::gl::capture::attachment::Attachment;
pub use crate::gl::context::binding::{BoundBuffer, BoundImage};
#[cfg(feature = "headless")]
pub use crate::gl::context::headless::{ContextKind, HeadlessContext};
pub use crate::gl::context::object::GlName;
pub use crate::gl::context::target::BufferTarget;
pub use crate::gl::image::shape::{ImageShape, ImageTarget};
pub use crate::interop::access::{Access, ReadOnly, ReadWrite, Untyped};
pub use crate::interop::batch::{Mappable, MappedBatch, Reading};
pub use crate::interop::buffer::{MappedGuard, RegisteredBuffer};
pub use crate::interop::builder::InteropBuilder;
pub use crate::interop::image::RegisteredImage;
pub use crate::interop::image_view::{ImageView, MappedImage};
pub use crate::interop::owned::{Lendable, OwnedGuard};
pub use crate::interop::pair::Interop;
pub use crate::interop::report::{ContextReport, Report, RouteReport};
pub use crate::interop::sampling::{AddressMode, Filter, Sampling, SurfaceObject, TextureObject};
pub use crate::interop::shared_buffer::{SharedBuffer, SharedGuard};
pub use crate::interop::shared_image::SharedImage;
pub use crate::layout::pixel::types as format;
pub use crate::layout::{
    Element, FrameLayout, PictureLayout, Pixel, PixelFormat, Plane, Planes, Region, RowOrder,
    Scalar, TensorLayout,
};
pub use crate::storage::flags::{RegisterFlags, Usage};
pub use crate::storage::gl_buffer::GlBuffer;
pub use crate::storage::gl_image::GlImage;
pub use crate::storage::route::Route;

#[cfg(all(doctest, feature = "headless", ipc))]
mod manual;
