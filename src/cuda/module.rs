//! The crate's own kernels.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::CudaContext;

use super::context::{bind, log_failure};
use super::{Event, Owned, Stream, StreamId};
use crate::sys::cuda as sys;
use crate::sys::cuda_types::Handle;
use crate::{Error, Result};

/// The PTX of `kernels/$name.cu`, as `build.rs` left it.
macro_rules! embedded_ptx {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx"))
    };
}
pub(crate) use embedded_ptx;

const BLOCK: [u32; 2] = [64, 4];
const MAX_GRID: u32 = 65_535;

#[derive(Debug)]
pub(crate) struct Module {
    handle: Owned<Handle>,
    /// Follows the last launch on each stream: the driver does not promise that unloading waits.
    launches: Mutex<Vec<(StreamId, Event)>>,
}

impl Module {
    pub(crate) fn load(cuda: &Arc<CudaContext>, ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).map_err(|_| Error::invalid("ptx", "it holds a NUL byte"))?;
        // SAFETY: the text is terminated, and `drop` waits for the kernels.
        unsafe {
            Owned::new(
                cuda,
                |module| sys::cuModuleLoadData(module, ptx.as_ptr()),
                sys::cuModuleUnload,
            )
        }
        .map(|handle| Self { handle, launches: Mutex::default() })
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        self.handle.cuda()
    }

    /// Launches at least `threads` threads along x, y and z. Each of our kernels takes one structure.
    ///
    /// # Safety
    /// `job` has the layout that the kernel expects, and describes memory that is valid for it.
    pub(crate) unsafe fn launch<J>(
        &self,
        name: &CStr,
        threads: [u32; 3],
        job: &J,
        stream: Stream<'_>,
    ) -> Result<()> {
        let [x, y, z] = threads;
        Error::check_limit("the height", y.into(), (MAX_GRID * BLOCK[1]).into())?;
        let _bound = bind(self.cuda())?;
        let mut function = Handle::NULL;
        let mut arguments = [std::ptr::from_ref(job).cast_mut().cast()];
        let (x, y) = (x.div_ceil(BLOCK[0]), y.div_ceil(BLOCK[1]));
        // SAFETY: the caller's promise; the driver copies the argument before it returns.
        unsafe {
            sys::cuModuleGetFunction(&mut function, self.handle.get(), name.as_ptr())?;
            sys::cuLaunchKernel(
                function,
                x,
                y,
                z,
                BLOCK[0],
                BLOCK[1],
                1,
                0,
                stream.handle(),
                arguments.as_mut_ptr(),
                Handle::NULL,
            )
        }?;
        self.note_launch(stream).or_else(|_| stream.finish())
    }

    fn note_launch(&self, stream: Stream<'_>) -> Result<()> {
        const MANY_STREAMS: usize = 64;
        // The launch only went into a graph, where our event would mean nothing.
        if stream.is_capturing()? {
            return Ok(());
        }
        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, event)) = launches.iter().find(|(id, _)| *id == stream.id()) {
            // The event may be of a destroyed stream that had this handle, and is still at work.
            return stream.wait(event).and_then(|()| event.record(stream));
        } else if launches.len() >= MANY_STREAMS {
            launches.retain(|(_, event)| !event.is_done().unwrap_or(false));
        }
        let event = Event::new(self.cuda())?;
        event.record(stream).map(|()| launches.push((stream.id(), event)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for (_, event) in self.launches.get_mut().unwrap_or_else(PoisonError::into_inner) {
            log_failure(event.finish());
        }
    }
}
