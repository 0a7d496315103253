//! Frames between a CUDA worker thread and the GL thread.
//!
//! A channel is a ring of slots, made on the GL thread. Its CUDA end is `Send` and needs no GL
//! context. Its GL end never waits and queues no kernel or copy, so the window stays smooth
//! however long the worker's kernels run. To end it, drop the GL end and join the worker, while the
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
#![allow(unsafe_code)]

mod cuda_end;
mod cuda_receiver;
mod cuda_sender;
mod gl_end;
mod gl_receiver;
mod gl_sender;
mod state;

use std::fmt;
use std::sync::Arc;

use self::cuda_end::CudaEnd;
pub use self::cuda_receiver::{CudaFrame, CudaReceiver};
pub use self::cuda_sender::{CudaSender, CudaSlot};
use self::gl_end::{GlEnd, Writer};
pub use self::gl_receiver::{GlFrame, GlReceiver};
pub use self::gl_sender::{GlSender, GlSlot};
use crate::element::Element;
use crate::error::Result;
use crate::interop::Interop;
pub use crate::ring::{Counts, Policy};

/// Options for a channel. By default: [`Policy::Newest`], four slots, no wake-up.
#[derive(Clone)]
#[must_use]
pub struct ChannelOptions {
    policy: Policy,
    slots: usize,
    wake: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl ChannelOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self { policy: Policy::Newest, slots: 4, wake: None }
    }

    /// Whether frames may be skipped.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The number of frames in the ring: up to 64, and at least 3 for `Newest` or 2 for `Every`.
    ///
    /// Under `Every`, more slots let the GPU hand over more frames in one switch between CUDA and
    /// GL. That raises the rate, and the latency too. Under `Newest` with 3, acquiring may take
    /// back the one unread frame; from 4 on, the last frame always arrives.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// Has `wake` called whenever the GL end should be called again, so that an event loop can sleep.
    ///
    /// It runs on any thread, the driver's included. It must return at once and not call CUDA:
    /// send an event or request a redraw.
    pub fn wake(self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { wake: Some(Arc::new(wake)), ..self }
    }
}

impl Default for ChannelOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ChannelOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelOptions")
            .field("policy", &self.policy)
            .field("slots", &self.slots)
            .finish_non_exhaustive()
    }
}

/// Makes a channel in which a CUDA worker writes frames of `width` × `height` `T`s, each with a
/// value of type `V`, and the GL thread shows them. For vertices, use a height of 1.
pub fn cuda_to_gl<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
) -> Result<(CudaSender<T, V>, GlReceiver<T, V>)> {
    let gl_end = GlEnd::new(interop, [width, height], options, Writer::Cuda)?;
    Ok((CudaSender::new(CudaEnd::new(interop.cuda(), gl_end.shared())?), GlReceiver::new(gl_end)))
}

/// Makes a channel in which the GL thread renders or captures frames, and a CUDA worker reads them.
pub fn gl_to_cuda<T: Element, V>(
    interop: &Interop,
    width: u32,
    height: u32,
    options: ChannelOptions,
) -> Result<(GlSender<T, V>, CudaReceiver<T, V>)> {
    let gl_end = GlEnd::new(interop, [width, height], options, Writer::Gl)?;
    let receiver = CudaReceiver::new(CudaEnd::new(interop.cuda(), gl_end.shared())?);
    Ok((GlSender::new(gl_end), receiver))
}
