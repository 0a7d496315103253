//! Memory for programs that call `cudaIpcOpenMemHandle`.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr};

use super::stage;
use crate::cuda::context::bind;
use crate::cuda::memory::zero;
use crate::cuda::{PrivateStream, StreamOrder, ViewMut};
use crate::layout::element::byte_size;
use crate::storage::{Access, Contents, Memory};
use crate::sys::cuda as sys;
use crate::{Element, Error, Pixel, RegisteredBuffer, RegisteredImage, Result, RowOrder};

/// The driver carves smaller allocations out of one block, and a handle exposes the whole block.
const BLOCK: usize = 2 << 20;

/// Stages data behind a 64-byte `cudaIpcMemHandle_t`, for existing C and C++ consumers.
///
/// A handle carries no signal. Each `stage_…` call returns when its copy has finished; then tell
/// the consumer, and stage again only after it has answered. New programs should use
/// [`IpcExport`](super::IpcExport), which does all that and survives a crash.
#[derive(Debug)]
pub struct LegacyExport<T> {
    memory: Arc<Memory>,
    len: usize,
    handle: [u8; 64],
    element: PhantomData<T>,
}

impl<T: Element> LegacyExport<T> {
    /// Allocates `len` zeroed elements.
    pub fn new(cuda: &Arc<CudaContext>, len: usize) -> Result<Self> {
        let bytes =
            byte_size::<T>(len)?.checked_next_multiple_of(BLOCK).ok_or(Error::SizeOverflow)?;
        let memory = Memory::plain(cuda, bytes)?;
        let mut handle = [0; 64];
        let _bound = bind(cuda)?;
        // SAFETY: just allocated, at that size.
        unsafe {
            zero(memory.pointer(), bytes, PrivateStream::new(cuda)?.get())?;
            sys::cuIpcGetMemHandle(&mut handle, memory.pointer())?;
        }
        Ok(Self { memory, len, handle, element: PhantomData })
    }

    /// The bytes of the `cudaIpcMemHandle_t`. It cannot be opened in this process.
    ///
    /// # Safety
    /// Every process that opens it calls `cudaIpcCloseMemHandle` before this export is dropped or
    /// this process ends. CUDA leaves it undefined what happens otherwise.
    pub unsafe fn handle(&self) -> [u8; 64] {
        self.handle
    }

    /// Fills it from the start of any CUDA memory.
    pub fn stage_slice(
        &mut self,
        source: &impl DevicePtr<T>,
        stream: &Arc<CudaStream>,
    ) -> Result<()> {
        self.stage(stream, |target| stage::from_slice(source, target, stream))
    }

    /// Fills it from the start of a buffer, which may be left bound.
    pub fn stage_buffer(
        &mut self,
        source: &mut RegisteredBuffer<T>,
        stream: &Arc<CudaStream>,
    ) -> Result<()> {
        self.stage(stream, |target| stage::from_buffer(&mut source.resource, target, stream))
    }

    /// Fills its start with level 0 of an image's first layer or slice, in tight rows.
    pub fn stage_image<P: Pixel<Element = T>>(
        &mut self,
        source: &mut RegisteredImage<P>,
        order: RowOrder,
        stream: &Arc<CudaStream>,
    ) -> Result<()> {
        self.stage(stream, |target| stage::from_image(source, order, target, stream))
    }

    fn stage(
        &mut self,
        stream: &Arc<CudaStream>,
        copy: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let order = StreamOrder::new(stream, self.memory.done.cuda())?;
        let mut access = Access::begin(&self.memory, self.len, order, Contents::Keep)?;
        // Even after a failure, part of the copy may be queued.
        let copied = copy(ViewMut::new(access.span()));
        let ended = access.end(Contents::Keep);
        self.memory.done.finish()?;
        ended?;
        copied
    }
}
