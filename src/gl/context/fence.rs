//! Fences: how the host learns that GL has finished with something.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::time::Duration;

use glow::HasContext;

use crate::gl::{Gl, GlContext, GlObject, Progress};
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

/// Has GL write the time, as eight bytes at `offset`, once the commands so far have finished. They
/// are flushed, so it will. Only if [`can_write_time`].
pub(crate) fn write_time(gl: Gl<'_>, buffer: &GlObject, offset: usize) -> Result<()> {
    let write = gl.raw().glGetQueryBufferObjectui64v.filter(|_| gl.features().query_buffers);
    let write = write.ok_or(Error::Internal("GL has no query buffers"))?;
    let kept = &gl.context().time_query;
    // SAFETY: the context has the calls, and GL checks the range.
    unsafe {
        let query = match kept.get() {
            Some(&query) => query,
            None => gl.create_query().map_err(|_| gl.failure("glGenQueries"))?,
        };
        kept.get_or_init(|| query);
        gl.query_counter(query, glow::TIMESTAMP);
        write(query.0.get(), buffer.name(), glow::QUERY_RESULT, offset as isize);
    }
    gl.start();
    Ok(())
}

/// An open display list would keep the query for later.
pub(crate) fn can_write_time(gl: Gl<'_>) -> bool {
    gl.features().query_buffers && gl.check_no_display_list().is_ok()
}
