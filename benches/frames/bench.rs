//! What every case needs: the contexts, the kernel that fills a frame, and a log of what GL saw.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Instant;

use cuda_gl_interop::cudarc::driver::{CudaFunction, CudaStream, LaunchConfig, result};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Interop, Route};

use crate::measure::{Samples, micros};
use crate::support::{Rig, cuda, gl, raw};

pub const WRITE_DISCARD: u32 = 2;
const LOG_WORDS: usize = 8192;
type CopyBuffer = unsafe extern "system" fn(u32, u32, isize, isize, isize);
type ClearBuffer = unsafe extern "system" fn(u32, u32, isize, isize, u32, u32, &[u8; 4]);
type ReadBuffer = unsafe extern "system" fn(u32, isize, isize, *mut u32);

/// Fills a frame with its stamp. It can go to a worker.
#[derive(Clone)]
pub struct Filler {
    pub stream: Arc<CudaStream>,
    pub kernel: CudaFunction,
    pub quads: u64,
    pub config: LaunchConfig,
}

/// Fills anything that cudarc takes as an argument.
macro_rules! fill_frame {
    ($filler:expr, $memory:expr, $stamp:expr) => {{
        use cuda_gl_interop::cudarc::driver::PushKernelArg;
        let (filler, stamp): (&$crate::bench::Filler, u32) = (&$filler, $stamp);
        unsafe {
            filler
                .stream
                .launch_builder(&filler.kernel)
                .arg($memory)
                .arg(&filler.quads)
                .arg(&stamp)
                .launch(filler.config)
        }
        .unwrap();
    }};
}

impl Filler {
    /// With no cudarc in between.
    pub fn fill_raw(&self, mut pointer: u64, mut stamp: u32) {
        let (mut quads, LaunchConfig { grid_dim, block_dim, .. }) = (self.quads, self.config);
        let mut arguments: [*mut c_void; 3] =
            [(&raw mut pointer).cast(), (&raw mut quads).cast(), (&raw mut stamp).cast()];
        unsafe {
            result::launch_kernel(
                self.kernel.cu_function(),
                grid_dim,
                block_dim,
                0,
                self.stream.cu_stream(),
                &mut arguments,
            )
        }
        .unwrap();
    }
}

pub struct Bench {
    pub rig: Rig,
    pub fastest: Interop,
    pub host_copy: Interop,
    pub filler: Filler,
    pub width: u32,
    pub height: u32,
    pub is_smoke: bool,
    pub log: glow::Buffer,
    copy: CopyBuffer,
    clear: ClearBuffer,
    read: ReadBuffer,
}

impl Bench {
    pub fn new(width: u32, height: u32, is_smoke: bool) -> Self {
        let rig = Rig::new("mapped");
        let on =
            |route| Interop::builder().cuda(cuda()).route(route).build_on(&rig.context).unwrap();
        let quads = u64::from(width * height / 4);
        let config = LaunchConfig {
            grid_dim: (quads.div_ceil(1024) as u32, 1, 1),
            block_dim: (256, 1, 1),
            shared_mem_bytes: 0,
        };
        cuda().bind_to_thread().unwrap();
        Self {
            fastest: on(Route::Shared),
            host_copy: on(Route::HostCopy),
            filler: Filler {
                stream: rig.stream.clone(),
                kernel: rig.kernels.get("fill_wide"),
                quads,
                config,
            },
            log: gl::buffer(rig.gl(), &[0; 4 * LOG_WORDS]),
            copy: unsafe {
                std::mem::transmute::<*const c_void, CopyBuffer>(
                    rig.context.get_proc_address(c"glCopyNamedBufferSubData"),
                )
            },
            clear: unsafe {
                std::mem::transmute::<*const c_void, ClearBuffer>(
                    rig.context.get_proc_address(c"glClearNamedBufferSubData"),
                )
            },
            read: unsafe {
                std::mem::transmute::<*const c_void, ReadBuffer>(
                    rig.context.get_proc_address(c"glGetNamedBufferSubData"),
                )
            },
            rig,
            width,
            height,
            is_smoke,
        }
    }

    pub fn words(&self) -> usize {
        (self.width * self.height) as usize
    }

    /// A count of frames or rounds.
    pub fn count(&self, full: u32) -> u32 {
        if self.is_smoke { 2 } else { full }
    }

    pub fn new_gl_buffer(&self) -> u32 {
        gl::buffer(self.rig.gl(), &vec![0; 4 * self.words()]).0.get()
    }

    /// GL writes the buffer's last word, on the GPU.
    pub fn write_last_word(&self, buffer: u32, word: [u8; 4]) {
        let offset = 4 * (self.words() as isize - 1);
        unsafe {
            (self.clear)(
                buffer,
                glow::R32UI,
                offset,
                4,
                glow::RED_INTEGER,
                glow::UNSIGNED_INT,
                &word,
            )
        };
    }

    /// GL reads the buffer's last word into the log.
    pub fn log_last_word(&self, buffer: u32, entry: u32) {
        unsafe {
            (self.copy)(
                buffer,
                self.log.0.get(),
                4 * (self.words() as isize - 1),
                4 * entry as isize,
                4,
            )
        };
    }

    pub fn count_wrong(&self, expected: impl IntoIterator<Item = u32>) -> usize {
        let mut seen = vec![0; LOG_WORDS];
        unsafe { (self.read)(self.log.0.get(), 0, 4 * LOG_WORDS as isize, seen.as_mut_ptr()) };
        seen.into_iter().zip(expected).filter(|(seen, expected)| seen != expected).count()
    }

    /// [`time`](Self::time) in several bursts, for routes whose host times differ by little.
    pub fn time_bursts(
        &self,
        first_stamp: u32,
        bursts: u32,
        frames: u32,
        mut frame: impl FnMut(u32, u32),
    ) -> Samples {
        let each =
            (0..bursts).map(|burst| self.time(first_stamp + burst * frames, frames, 1, &mut frame));
        each.fold(Samples::default(), Samples::and)
    }

    /// Queues frames back to back and waits for GL. Each logs its stamp in `entries` entries.
    pub fn time(
        &self,
        first_stamp: u32,
        frames: u32,
        entries: u32,
        mut frame: impl FnMut(u32, u32),
    ) -> Samples {
        let (frames, start) = (self.count(frames), Instant::now());
        (0..frames).for_each(|index| frame(index * entries, first_stamp + index));
        let queued = start.elapsed();
        unsafe { self.rig.gl().finish() };
        let [frame, host] =
            [start.elapsed(), queued].map(|time| vec![micros(time) / f64::from(frames)]);
        let wrong =
            self.count_wrong((0..frames * entries).map(|entry| first_stamp + entry / entries));
        Samples { frame, host, wrong, ..Samples::default() }
    }
}

/// A buffer that is registered with the driver directly.
pub struct RawBuffer {
    pub name: u32,
    pub resource: raw::Handle,
}

impl RawBuffer {
    pub fn register(name: u32) -> Self {
        let mut resource = null_mut();
        assert_eq!(unsafe { raw::register_buffer(&mut resource, name, WRITE_DISCARD) }, 0);
        Self { name, resource }
    }

    pub fn pointer(&self) -> u64 {
        let (mut pointer, mut bytes) = (0, 0);
        assert_eq!(unsafe { raw::pointer(&mut pointer, &mut bytes, self.resource) }, 0);
        pointer
    }

    pub fn fill(&self, filler: &Filler, stamp: u32) {
        while_mapped(&[self.resource], &filler.stream, || filler.fill_raw(self.pointer(), stamp));
    }
}

impl Drop for RawBuffer {
    fn drop(&mut self) {
        unsafe { raw::unregister(self.resource) };
    }
}

pub fn map(resources: &[raw::Handle], stream: &CudaStream) {
    let (count, stream) = (resources.len() as u32, stream.cu_stream().cast());
    assert_eq!(unsafe { raw::map(count, resources.as_ptr(), stream) }, 0);
}

pub fn unmap(resources: &[raw::Handle], stream: &CudaStream) {
    let (count, stream) = (resources.len() as u32, stream.cu_stream().cast());
    assert_eq!(unsafe { raw::unmap(count, resources.as_ptr(), stream) }, 0);
}

pub fn while_mapped(resources: &[raw::Handle], stream: &CudaStream, work: impl FnOnce()) {
    map(resources, stream);
    work();
    unmap(resources, stream);
}
