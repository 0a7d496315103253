//! Launchers for `testing.cu`. Each takes whatever cudarc takes as an argument.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{
    CudaContext, CudaFunction, CudaModule, CudaStream, LaunchArgs, LaunchConfig,
};

pub const STEP: u32 = 7;

#[derive(Clone)]
pub struct Kernels {
    pub module: Arc<CudaModule>,
    pub fill: CudaFunction,
    pub count_wrong: CudaFunction,
}

impl Kernels {
    pub fn load(cuda: &Arc<CudaContext>) -> Self {
        let module = cuda.load_module(include_str!("testing.ptx").into()).unwrap();
        Self {
            fill: module.load_function("fill").unwrap(),
            count_wrong: module.load_function("count_wrong").unwrap(),
            module,
        }
    }

    pub fn get(&self, name: &str) -> CudaFunction {
        self.module.load_function(name).unwrap()
    }

    /// Keeps a real GPU's stream busy.
    pub fn spin(&self, stream: &CudaStream, microseconds: u32) {
        use cuda_gl_interop::cudarc::driver::PushKernelArg;
        unsafe { stream.launch_builder(&self.get("spin")).arg(&microseconds).launch(ONE_THREAD) }
            .unwrap();
    }
}

pub const ONE_THREAD: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

pub fn launch_strided(launch: &mut LaunchArgs<'_>, len: u64) {
    let grid_dim = (len.div_ceil(1024).clamp(1, 512) as u32, 1, 1);
    unsafe {
        launch.launch(LaunchConfig { grid_dim, block_dim: (256, 1, 1), shared_mem_bytes: 0 })
    }
    .unwrap();
}

pub fn tiled(width: u32, height: u32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (width.div_ceil(32), height.div_ceil(8), 1),
        block_dim: (32, 8, 1),
        shared_mem_bytes: 0,
    }
}

/// Writes `pattern(len, stamp)`, the second half after a delay in microseconds.
#[macro_export]
macro_rules! fill {
    ($kernels:expr, $stream:expr, $memory:expr, $stamp:expr) => {
        $crate::fill!($kernels, $stream, $memory, $stamp, 0)
    };
    ($kernels:expr, $stream:expr, $memory:expr, $stamp:expr, $delay:expr) => {{
        use cuda_gl_interop::cudarc::driver::PushKernelArg;
        let (len, stamp, delay): (u64, u32, u32) = ($memory.len() as u64, $stamp, $delay);
        let mut launch = $stream.launch_builder(&$kernels.fill);
        launch
            .arg(&mut $memory)
            .arg(&len)
            .arg(&stamp)
            .arg(&$crate::support::kernels::STEP)
            .arg(&delay);
        $crate::support::kernels::launch_strided(&mut launch, len);
    }};
}

/// After a delay, adds the words that differ from `pattern(len, stamp)` to a counter on the device.
#[macro_export]
macro_rules! count_wrong {
    ($kernels:expr, $stream:expr, $memory:expr, $stamp:expr, $delay:expr, $counter:expr) => {{
        use cuda_gl_interop::cudarc::driver::PushKernelArg;
        let (len, stamp, delay): (u64, u32, u32) = ($memory.len() as u64, $stamp, $delay);
        let mut launch = $stream.launch_builder(&$kernels.count_wrong);
        launch
            .arg(&$memory)
            .arg(&len)
            .arg(&stamp)
            .arg(&$crate::support::kernels::STEP)
            .arg(&delay)
            .arg(&mut $counter);
        $crate::support::kernels::launch_strided(&mut launch, len);
    }};
}
