//! An `Interop` on a context with no window.

use super::Interop;
use super::builder::InteropBuilder;
use super::builder::explained;
use crate::cuda::context::cuda_context;
use crate::gl::context::headless::HeadlessContext;
use crate::{Error, Result};

impl Interop {
    /// Makes a [`HeadlessContext`] on CUDA device 0, and pairs the two.
    pub fn headless() -> Result<Self> {
        Self::builder().build_headless()
    }
}

impl InteropBuilder {
    /// Makes a [`HeadlessContext`] on the GPU of the CUDA context (device 0 unless you gave one),
    /// and pairs the two. If host copies are allowed, any GL device will do where that one has none.
    pub fn build_headless(mut self) -> Result<Interop> {
        let cuda = self
            .cuda
            .take()
            .map_or_else(|| cuda_context(0), Ok)
            .map_err(|error| explained(error, None))?;
        let context = match HeadlessContext::new(&cuda) {
            Err(Error::Unavailable(diagnosis)) => {
                let reason = self.fall_back(*diagnosis)?;
                HeadlessContext::any().map_err(|_| reason)?
            }
            context => context?,
        };
        self.cuda(cuda).build_on(&context)
    }

    /// Makes the `Interop` for a headless context of yours, which must be current.
    pub fn build_on(self, context: &HeadlessContext) -> Result<Interop> {
        self.build_in(context.context().clone())
    }
}
