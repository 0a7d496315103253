//! Stands for a video library. It has a CUDA context of its own, and shows only raw handles.

use std::sync::Arc;

use cuda_gl_interop::borrow_cuda_context;
use cuda_gl_interop::cudarc::driver::sys::{self, CUcontext, CUresult, CUstream};
use cuda_gl_interop::cudarc::driver::{
    CudaFunction, CudaStream, LaunchConfig, PushKernelArg, result,
};
use libloading::Library;

use crate::common::Result;

/// How long a frame takes to decode.
const DECODE_MICROSECONDS: u32 = 5000;

/// Pitched device memory for one NV12 frame.
#[derive(Clone, Copy)]
pub struct Surface {
    pub pointer: u64,
    pub pitch: usize,
    pub bytes: usize,
}

/// Destroying it frees all its memory.
struct Context(CUcontext);

impl Context {
    fn new(device: i32) -> Result<Self> {
        // cudarc has this call only for some CUDA versions.
        type Create = unsafe extern "system" fn(&mut CUcontext, u32, i32) -> CUresult;
        let names = ["libcuda.so", "libcuda.so.1", "nvcuda.dll"];
        let driver = names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok());
        let (driver, mut context) =
            (driver.ok_or("there is no CUDA driver")?, std::ptr::null_mut());
        unsafe { driver.get::<Create>("cuCtxCreate_v2")?(&mut context, 0, device) }.result()?;
        Ok(Self(context))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _nothing_to_do = unsafe { sys::cuCtxDestroy_v2(self.0) };
    }
}

pub struct Codec {
    /// The decoder writes every frame here.
    pub output: Surface,
    /// The encoder reads every frame from here.
    pub input: Surface,
    bitstream: Surface,
    spin: CudaFunction,
    stream: Arc<CudaStream>,
    // Dropped last, since the fields above borrow it.
    context: Context,
}

impl Codec {
    pub fn new(device: i32, width: usize, rows: usize) -> Result<Self> {
        let context = Context::new(device)?;
        let cuda = unsafe { borrow_cuda_context(context.0) }?;
        let module = cuda.load_module(include_str!("../../tests/support/testing.ptx").into())?;
        let surface = || -> Result<Surface> {
            let (mut pointer, mut pitch) = (0, 0);
            unsafe { sys::cuMemAllocPitch_v2(&mut pointer, &mut pitch, width, rows, 16) }
                .result()?;
            Ok(Surface { pointer, pitch, bytes: pitch * rows })
        };
        let (spin, stream) = (module.load_function("spin")?, cuda.new_stream()?);
        Ok(Self {
            output: surface()?,
            input: surface()?,
            bitstream: surface()?,
            spin,
            stream,
            context,
        })
    }

    /// The context, and the stream that all the codec's work is on.
    pub fn handles(&self) -> (CUcontext, CUstream) {
        (self.context.0, self.stream.cu_stream())
    }

    /// Queues `frame` for [`output`](Self::output), behind a slow kernel. It returns long before.
    pub fn decode(&self, frame: &[u8]) -> Result {
        assert_eq!(frame.len(), self.output.bytes);
        let (staged, stream) = (self.bitstream.pointer, self.stream.cu_stream());
        let one = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        self.stream.context().bind_to_thread()?;
        unsafe {
            result::memcpy_htod_async(staged, frame, stream)?;
            self.stream.launch_builder(&self.spin).arg(&DECODE_MICROSECONDS).launch(one)?;
            Ok(result::memcpy_dtod_async(self.output.pointer, staged, frame.len(), stream)?)
        }
    }

    /// What the codec's stream finds in [`input`](Self::input).
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut frame = vec![0; self.input.bytes];
        self.stream.context().bind_to_thread()?;
        unsafe {
            result::memcpy_dtoh_async(&mut frame, self.input.pointer, self.stream.cu_stream())
        }?;
        self.stream.synchronize()?;
        Ok(frame)
    }
}
