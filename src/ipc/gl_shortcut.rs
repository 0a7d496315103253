//! Lets GL itself fill a slot from a GL object. A copy by CUDA costs two more switches of the GPU
//! between contexts, which is more than the copy takes.

use std::rc::Rc;
use std::time::Duration;

use fragile::Sticky;

use super::exporter::Exporter;
use super::gl_lender::GlLender;
use super::server::Server;
use crate::frames::{Description, GlWriter};
use crate::gl::SharedFence;
use crate::interop::Interop;
use crate::storage::Route;
use crate::{Error, Result};

/// It serves the first GL context that asks.
#[derive(Debug, Default)]
pub(super) enum GlShortcut {
    #[default]
    Untried,
    Closed,
    /// The export may go to another thread, and these GL objects then stay behind.
    Open(Sticky<GlLender>),
}

impl GlShortcut {
    /// Whether it serves that context. It does only where a publish need not wait for GL.
    pub(super) fn is_open(&mut self, interop: &Interop, exporter: &Exporter) -> Result<bool> {
        if let Self::Untried = self {
            let options = &exporter.shared.options;
            let can_open = options.waits
                && options.has_thread
                && interop.cuda().cu_ctx() == exporter.idle_stream.cuda().cu_ctx()
                && SharedFence::new(interop.enter()?).is_some()
                && interop.fastest_route()? == Route::Shared;
            *self = if can_open {
                Self::Open(Sticky::new(GlLender::new(interop)))
            } else {
                Self::Closed
            };
        }
        let Self::Open(lender) = self else { return Ok(false) };
        let has_context =
            |lender: &GlLender| Rc::ptr_eq(lender.interop().context(), interop.context());
        Ok(lender.try_with(has_context).unwrap_or(false))
    }

    /// Publishes the frame that `write` makes, and returns its sequence number. Only if it
    /// [`is_open`](Self::is_open).
    pub(super) fn publish(
        &mut self,
        exporter: &mut Exporter,
        description: &Description,
        timeout: Duration,
        write: impl FnOnce(&mut GlWriter<Server>) -> Result<()>,
    ) -> Result<u64> {
        const CLOSED: Error = Error::Internal("GL has no way to the slots");
        let Self::Open(lender) = self else { return Err(CLOSED) };
        let publish = |lender: &mut GlLender| {
            let interop = lender.interop().clone();
            let gl = interop.enter()?;
            let loan = lender.acquire(exporter, description, timeout)?.ok_or(Error::TimedOut)?;
            // A slot that was dropped unpublished may have kernels queued, which GL would not wait for.
            loan.memory()?.done.finish()?;
            // All of the memory, so that a frame of another size needs no other buffer.
            let storage = lender.own_storage(gl, &loan, loan.memory()?.bytes)?;
            lender.writer.begin(loan, &storage);
            let published =
                write(&mut lender.writer).and_then(|()| lender.publish(&exporter.shared));
            lender.writer.abandon();
            published
        };
        lender.try_with_mut(publish).map_err(|_| CLOSED)?
    }
}
