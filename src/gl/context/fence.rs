//! Fences: how the host learns that GL has finished with something.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::time::Duration;

use glow::HasContext;

use crate::gl::{Gl, GlContext, Progress};
use crate::sys::egl::EglFence;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Fence {
    context: Rc<GlContext>,
    sync: glow::Fence,
}

impl Fence {
    /// Passes once the commands so far have finished. They are flushed, so it will.
    pub(crate) fn new(gl: Gl<'_>) -> Result<Self> {
        // SAFETY: the call takes no pointer, and the context is current.
        let sync = unsafe { gl.fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0) }
            .ok()
            .filter(|sync| !sync.0.is_null());
        let sync = sync.ok_or_else(|| gl.failure("glFenceSync"))?;
        gl.start();
        Ok(Self { context: gl.context().clone(), sync })
    }

    /// Whether the fence has passed, after waiting for at most `timeout` or a second.
    pub(crate) fn passed(&self, gl: Gl<'_>, timeout: Duration) -> Result<bool> {
        let nanoseconds = timeout.as_nanos().min(1_000_000_000) as i32;
        // SAFETY: the fence is alive, and the callers pass its own context.
        match unsafe { gl.client_wait_sync(self.sync, 0, nanoseconds) } {
            glow::ALREADY_SIGNALED | glow::CONDITION_SATISFIED => Ok(true),
            glow::TIMEOUT_EXPIRED => Ok(false),
            _ => Err(gl.failure("glClientWaitSync")),
        }
    }

    /// Blocks until the fence has passed.
    pub(crate) fn wait(&self, gl: Gl<'_>) -> Result<()> {
        while !self.passed(gl, Duration::MAX)? {}
        Ok(())
    }

    /// Blocks until the commands so far have finished.
    pub(crate) fn finish(gl: Gl<'_>) -> Result<()> {
        Self::new(gl)?.wait(gl)
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        let sync = self.sync;
        self.context.dispose(move |gl| {
            // SAFETY: our own fence, in its context.
            unsafe { gl.delete_sync(sync) };
            Ok(Progress::Done)
        });
    }
}

/// A fence that any thread can ask.
#[derive(Debug)]
pub(crate) struct SharedFence(EglFence);

impl SharedFence {
    /// As [`Fence::new`], or `None` in a context that is not EGL's.
    pub(crate) fn new(gl: Gl<'_>) -> Option<Self> {
        let fence = EglFence::new()?;
        gl.start();
        Some(Self(fence))
    }

    /// Fails once the application has closed the display.
    pub(crate) fn has_passed(&self) -> Result<bool> {
        self.0.has_passed().ok_or(Error::NoGlContext)
    }
}
