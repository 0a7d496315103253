//! The kernels between an image and a tensor, for pixels in plain data and a raw stream.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::options::Conversion;
use super::pixels::{Pixels, Way};
use super::plan::plan;
use crate::cuda::module::{Module, embedded_ptx};
use crate::cuda::stream::Stream;
use crate::error::Result;
use crate::layout::TensorLayout;
use crate::sys::cuda_types::DevicePointer;

#[derive(Debug)]
pub(crate) struct TensorKernels(Module);

impl TensorKernels {
    pub(crate) fn load(cuda: &Arc<CudaContext>) -> Result<Self> {
        Module::load(cuda, embedded_ptx!("convert")).map(Self)
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        self.0.cuda()
    }

    /// Checks that the image and the tensor fit each other, and then queues the conversion.
    ///
    /// Linear pixels of another format are a tensor too: H×W×C of their channel's scalar. To take
    /// a float image's 0 to 1 to a normalised format, scale by 255 or 65,535.
    ///
    /// # Safety
    /// `pixels` is true to its handle, and the tensor's pointer is to its layout's `byte_len` bytes.
    /// The two do not overlap, the side that `way` names may be written, and both stay valid until
    /// the stream, which belongs to this module's context, gets there.
    pub(crate) unsafe fn launch(
        &self,
        way: Way,
        pixels: &Pixels,
        tensor: (DevicePointer, &TensorLayout),
        conversion: &Conversion,
        stream: Stream<'_>,
    ) -> Result<()> {
        let (job, pictures) = plan(way, pixels, tensor, conversion)?;
        let (kernel, threads) = job.kernel(way, pictures);
        // SAFETY: `plan` keeps every access within the two sides, which the caller vouches for.
        unsafe { self.0.launch(kernel, threads, &job, stream) }
    }
}
