//! The crate's own kernels.
//!
//! The driver compiles a whole module as it loads it, which for all our kernels takes over a second
//! where it has no cache. So each kernel is cut out of its PTX and loaded alone, at its first use.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use parking_lot::Mutex;

use super::context::{bind, log_failure};
use super::{Event, Owned, Stream, StreamId};
use crate::error::{Cause, Diagnosis, Error, Result};
use crate::sys::cuda as sys;
use crate::sys::cuda_types::Handle;

/// The PTX of `kernels/$name.cu`, as `build.rs` left it.
macro_rules! embedded_ptx {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx"))
    };
}
pub(crate) use embedded_ptx;

const BLOCK: [u32; 2] = [64, 4];
const MAX_GRID: u32 = 65_535;
/// What `scripts/ptx` compiles for.
const LEAST_COMPUTE_CAPABILITY: (i32, i32) = (5, 0);

/// The kernels of one source file.
pub(crate) struct Module {
    cuda: Arc<CudaContext>,
    ptx: &'static str,
    kernels: Mutex<Vec<Kernel>>,
    /// Follows the last launch on each stream: the driver does not promise that unloading waits.
    launches: Mutex<Vec<(StreamId, Event)>>,
}

struct Kernel {
    name: &'static CStr,
    function: Handle,
    _module: Owned<Handle>,
}

impl Module {
    pub(crate) fn new(cuda: &Arc<CudaContext>, ptx: &'static str) -> Self {
        Self { cuda: cuda.clone(), ptx, kernels: Mutex::default(), launches: Mutex::default() }
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        &self.cuda
    }

    /// Launches at least `threads` threads along x, y and z. Each of our kernels takes one structure.
    ///
    /// # Safety
    /// `job` has the layout that the kernel expects, and describes memory that is valid for it.
    pub(crate) unsafe fn launch<J>(
        &self,
        name: &'static CStr,
        [x, y, z]: [u32; 3],
        job: &J,
        stream: Stream<'_>,
    ) -> Result<()> {
        Error::check_limit("the height", y.into(), (MAX_GRID * BLOCK[1]).into())?;
        let _bound = bind(&self.cuda)?;
        let function = self.function(name)?;
        let mut arguments = [std::ptr::from_ref(job).cast_mut().cast()];
        // SAFETY: the caller's promise; the driver copies the argument before it returns.
        unsafe {
            sys::cuLaunchKernel(
                function,
                x.div_ceil(BLOCK[0]),
                y.div_ceil(BLOCK[1]),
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
        // With no event to follow the kernel, only waiting keeps the module loaded for long enough.
        self.note_launch(stream).or_else(|_| stream.finish())
    }

    /// The context is bound, in the relaxed capture mode that lets a load pass beside a graph capture.
    fn function(&self, name: &'static CStr) -> Result<Handle> {
        if let Some(kernel) = self.kernels.lock().iter().find(|kernel| kernel.name == name) {
            return Ok(kernel.function);
        }
        // Other threads go on launching meanwhile. If two load one kernel, both copies are kept.
        let kernel = self.load(name).map_err(|error| self.explain(error))?;
        let function = kernel.function;
        self.kernels.lock().push(kernel);
        Ok(function)
    }

    fn load(&self, name: &'static CStr) -> Result<Kernel> {
        let ptx =
            only_kernel(self.ptx, name).ok_or(Error::Internal("a kernel is not in its PTX"))?;
        // SAFETY: the text is terminated.
        let load = |module: &mut Handle| unsafe { sys::cuModuleLoadData(module, ptx.as_ptr()) };
        // SAFETY: the drop waits for the kernels before it unloads them.
        let module = unsafe { Owned::new(&self.cuda, load, sys::cuModuleUnload) }?;
        let mut function = Handle::NULL;
        // SAFETY: the module is loaded, and the name is terminated.
        unsafe { sys::cuModuleGetFunction(&mut function, module.get(), name.as_ptr()) }?;
        Ok(Kernel { name, function, _module: module })
    }

    /// For a GPU that is too old, the driver says only that the PTX is invalid.
    fn explain(&self, error: Error) -> Error {
        const NO_BINARY_FOR_GPU: u32 = 209;
        const INVALID_PTX: u32 = 218;
        if !matches!(error.code(), Some(NO_BINARY_FOR_GPU | INVALID_PTX)) {
            return error;
        }
        match self.cuda.compute_capability() {
            Ok((major, minor)) if (major, minor) < LEAST_COMPUTE_CAPABILITY => {
                let evidence = format!("its compute capability is {major}.{minor}");
                Diagnosis::new(Cause::GpuTooOld, vec![evidence]).into()
            }
            _ => error,
        }
    }

    fn note_launch(&self, stream: Stream<'_>) -> Result<()> {
        const MANY_STREAMS: usize = 64;
        // The launch only went into a graph, where our event would mean nothing.
        if stream.is_capturing()? {
            return Ok(());
        }
        let mut launches = self.launches.lock();
        if let Some((_, event)) = launches.iter().find(|(id, _)| *id == stream.id()) {
            // The event may be of a destroyed stream that had this handle, and is still at work.
            stream.wait(event)?;
            return event.record(stream);
        }
        if launches.len() >= MANY_STREAMS {
            launches.retain(|(_, event)| !event.is_done().unwrap_or(false));
        }
        let event = Event::new(&self.cuda)?;
        event.record(stream)?;
        launches.push((stream.id(), event));
        Ok(())
    }
}

/// The PTX's header, and the kernel `name`. Every function is inlined, so a kernel needs no other.
fn only_kernel(ptx: &str, name: &CStr) -> Option<CString> {
    const ENTRY: &str = ".visible .entry ";
    let start = format!("{}(", name.to_str().ok()?);
    let mut parts = ptx.split(ENTRY);
    let header = parts.next()?;
    let kernel = parts.find(|part| part.starts_with(&start))?;
    CString::new([header, ENTRY, kernel].concat()).ok()
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("cuda", &self.cuda).finish_non_exhaustive()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for (_, event) in self.launches.get_mut() {
            log_failure(event.finish());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_cut_out_with_the_header_and_nothing_else() {
        let all = embedded_ptx!("convert_video");
        // Another kernel's name starts with this one's.
        let ptx = only_kernel(all, c"video444_to_rgba").unwrap().into_string().unwrap();
        assert!(ptx.contains(".version") && ptx.contains(".entry video444_to_rgba("));
        assert_eq!(ptx.matches(".entry").count(), 1);
        assert_eq!(ptx.matches('{').count(), ptx.matches('}').count());
        assert!(only_kernel(all, c"video444").is_none());
    }

    #[test]
    fn no_kernel_calls_a_function() {
        for ptx in [embedded_ptx!("convert"), embedded_ptx!("convert_video"), embedded_ptx!("rows")]
        {
            assert!(!ptx.contains(".func"));
        }
    }
}
