//! The crate's own kernels.
//!
//! The driver compiles a whole module as it loads it, which for all our kernels takes over a second
//! where it has no cache. So a group of kernels is cut out of its PTX and loaded at its first use.
//! A load waits for every kernel that is running, so a group has all that one use can need.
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

/// The names of kernels that are loaded together. No two groups start with the same one.
pub(crate) type Group = &'static [&'static CStr];

/// One of a group's kernels, with at least this many threads along x, y and z.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Launch {
    pub group: Group,
    pub kernel: &'static CStr,
    pub threads: [u32; 3],
}

/// The kernels of one source file.
pub(crate) struct Module {
    cuda: Arc<CudaContext>,
    ptx: &'static str,
    groups: Mutex<Vec<LoadedGroup>>,
    /// Follows the last launch on each stream: the driver does not promise that unloading waits.
    launches: Mutex<Vec<(StreamId, Event)>>,
}

struct LoadedGroup {
    group: Group,
    functions: Vec<Handle>,
    _module: Owned<Handle>,
}

impl Module {
    pub(crate) fn new(cuda: &Arc<CudaContext>, ptx: &'static str) -> Self {
        Self { cuda: cuda.clone(), ptx, groups: Mutex::default(), launches: Mutex::default() }
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        &self.cuda
    }

    /// Each of our kernels takes one structure, its `job`.
    ///
    /// # Safety
    /// `job` has the layout that the kernel expects, and describes memory that is valid for it.
    pub(crate) unsafe fn launch<J>(
        &self,
        launch: Launch,
        job: &J,
        stream: Stream<'_>,
    ) -> Result<()> {
        let [x, y, z] = launch.threads;
        Error::check_limit("the height", y.into(), (MAX_GRID * BLOCK[1]).into())?;
        let _bound = bind(&self.cuda)?;
        let function = self.function(launch)?;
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

    fn function(&self, Launch { group, kernel, .. }: Launch) -> Result<Handle> {
        let index = group.iter().position(|&name| name == kernel);
        let index = index.ok_or(Error::Internal("a kernel is not in its group"))?;
        loop {
            if let Some(loaded) = self.groups.lock().iter().find(|it| it.group[0] == group[0]) {
                return Ok(loaded.functions[index]);
            }
            self.load(group)?;
        }
    }

    /// Loads `group`, unless it is loaded.
    pub(crate) fn load(&self, group: Group) -> Result<()> {
        if self.groups.lock().iter().any(|loaded| loaded.group[0] == group[0]) {
            return Ok(());
        }
        // Other threads go on launching meanwhile. If two load one group, both copies are kept.
        let loaded = self.compile(group).map_err(|error| self.explain(error))?;
        self.groups.lock().push(loaded);
        Ok(())
    }

    fn compile(&self, group: Group) -> Result<LoadedGroup> {
        let ptx = cut_out(self.ptx, group).ok_or(Error::Internal("a kernel is not in its PTX"))?;
        // Its relaxed capture mode lets the load pass beside a graph capture.
        let _bound = bind(&self.cuda)?;
        // SAFETY: the text is terminated.
        let load = |module: &mut Handle| unsafe { sys::cuModuleLoadData(module, ptx.as_ptr()) };
        // SAFETY: the drop waits for the kernels before it unloads them.
        let module = unsafe { Owned::new(&self.cuda, load, sys::cuModuleUnload) }?;
        let mut functions = vec![Handle::NULL; group.len()];
        for (function, name) in functions.iter_mut().zip(group) {
            // SAFETY: the module is loaded, and the name is terminated.
            unsafe { sys::cuModuleGetFunction(function, module.get(), name.as_ptr()) }?;
        }
        Ok(LoadedGroup { group, functions, _module: module })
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

/// The PTX's header, and the group's kernels. Every function is inlined, so they need nothing else.
fn cut_out(ptx: &str, group: Group) -> Option<CString> {
    const ENTRY: &str = ".visible .entry ";
    let parts: Vec<&str> = ptx.split(ENTRY).collect();
    let mut text = parts[0].to_owned();
    for name in group {
        let start = format!("{}(", name.to_str().ok()?);
        text += ENTRY;
        text += parts.iter().find(|part| part.starts_with(&start))?;
    }
    CString::new(text).ok()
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
        let ptx = cut_out(all, &[c"video444_to_rgba"]).unwrap().into_string().unwrap();
        assert!(ptx.contains(".version") && ptx.contains(".entry video444_to_rgba("));
        assert_eq!(ptx.matches(".entry").count(), 1);
        assert_eq!(ptx.matches('{').count(), ptx.matches('}').count());
        assert!(cut_out(all, &[c"video444"]).is_none());
    }

    #[test]
    fn no_kernel_calls_a_function() {
        for ptx in [embedded_ptx!("convert"), embedded_ptx!("convert_video"), embedded_ptx!("rows")]
        {
            assert!(!ptx.contains(".func"));
        }
    }
}
