//! The worker thread. It has no GL context.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use cuda_gl_interop::channel::CudaSender;
use cuda_gl_interop::cudarc::driver::{CudaFunction, CudaStream, PushKernelArg};
use cuda_gl_interop::{Error, Interop};

use crate::common;

pub const MOST_SAMPLES: u32 = 16_384;

/// Pan to the right, pan up, and distance: `Camera` in `tracer.cu`.
#[derive(Clone, Copy)]
pub struct Camera([f32; 3]);

impl Camera {
    pub const START: Self = Self([0.0, 0.0, 10.0]);

    pub fn pan(&mut self, right: f32, down: f32) {
        let units_per_pixel = self.0[2] / 1150.0;
        self.0[0] -= right * units_per_pixel;
        self.0[1] += down * units_per_pixel;
    }

    pub fn zoom(&mut self, steps: f32) {
        self.0[2] = (self.0[2] * 0.9f32.powf(steps)).clamp(2.0, 60.0);
    }
}

struct Tracer {
    sender: CudaSender<[u8; 4], u32>,
    camera: Arc<Mutex<Camera>>,
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
}

impl Tracer {
    /// Refines one picture until the window restarts it.
    fn refine(&mut self) -> Result<(), Error> {
        let camera = *self.camera.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut sums, mut samples) = (self.stream.alloc_zeros::<[f32; 4]>(1)?, 0u32);
        while samples < MOST_SAMPLES {
            let mut slot = self.sender.acquire(&self.stream, Duration::MAX)?;
            if sums.len() != slot.len() {
                (sums, samples) = (self.stream.alloc_zeros(slot.len())?, 0);
            }
            // Short passes at first, so that a moving camera is answered at once.
            let ((width, height), pass) = (slot.size(), samples.clamp(1, 32));
            let mut launch = self.stream.launch_builder(&self.kernel);
            launch
                .arg(&mut sums)
                .arg(&mut slot)
                .arg(&width)
                .arg(&height)
                .arg(&camera.0)
                .arg(&samples)
                .arg(&pass);
            unsafe { launch.launch(common::per_pixel(width, height)) }?;
            samples += pass;
            slot.publish(samples)?;
            // Queued passes could not be cancelled.
            self.stream.synchronize()?;
        }
        self.sender.wait_for_restart(Duration::MAX)?;
        Ok(())
    }
}

pub struct Worker(Option<JoinHandle<Result<(), Error>>>);

impl Worker {
    pub fn start(
        interop: &Interop,
        sender: CudaSender<[u8; 4], u32>,
        camera: Arc<Mutex<Camera>>,
    ) -> common::Result<Self> {
        let kernel = common::load_kernel(interop, include_str!("tracer.ptx"), "trace")?;
        let mut tracer = Tracer { sender, camera, stream: interop.cuda().new_stream()?, kernel };
        Ok(Self(Some(std::thread::spawn(move || {
            loop {
                match tracer.refine() {
                    Ok(()) | Err(Error::Cancelled) => {}
                    // The kernel's module must not be unloaded while a launch is queued.
                    Err(Error::Disconnected { .. }) => return Ok(tracer.stream.synchronize()?),
                    Err(error) => return Err(error),
                }
            }
        }))))
    }

    /// Why the worker has ended.
    pub fn failure(&mut self) -> Box<dyn std::error::Error + Send + Sync> {
        match self.0.take().map(JoinHandle::join) {
            Some(Ok(Err(error))) => error.into(),
            _ => "the worker has stopped".into(),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}
