//! An X server, an export, and the viewer as a process.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::ipc::{ExportOptions, IpcExport};
use cuda_gl_interop::{FrameLayout, Scalar, TensorLayout, cuda_context};
use tempfile::TempDir;

use crate::driver::TestDriver;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_cuda-gl-view");
/// Long enough that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The test driver's settings are the whole process's, so tests run one at a time.
pub fn exclusive() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    TestDriver::get().reset();
    guard
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        Self(child.unwrap_or_else(|error| panic!("this test needs {command:?}: {error}")))
    }

    /// Its exit status, its lines of output, and its errors.
    pub fn end(mut self) -> (Option<i32>, Vec<String>, String) {
        let status = eventually("a process to end", || self.0.try_wait().unwrap());
        let lines = BufReader::new(self.0.stdout.take().unwrap()).lines();
        let mut errors = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        (status.code(), lines.map(Result::unwrap).collect(), errors)
    }

    pub fn succeed(self) -> Vec<String> {
        let (status, lines, errors) = self.end();
        assert_eq!((status, &*errors), (Some(0), ""));
        lines
    }

    pub fn fail(self, expected_status: i32, message: &str) {
        let (status, _, errors) = self.end();
        assert!(
            status == Some(expected_status) && errors.contains(message),
            "{status:?}: {errors}"
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Unlike SIGKILL, this lets a server remove its socket.
        if let Ok(None) = self.0.try_wait() {
            unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
            let _gone_already = self.0.wait();
        }
    }
}

pub type Plane = (String, TensorLayout, Vec<u8>);

pub fn plane<T: bytemuck::Pod>(name: &str, scalar: Scalar, shape: &[usize], values: &[T]) -> Plane {
    (name.into(), TensorLayout::new(scalar, shape).unwrap(), bytemuck::cast_slice(values).into())
}

pub struct Exporter(pub IpcExport, Arc<CudaStream>);

impl Exporter {
    pub fn publish(&mut self, planes: &[Plane], metadata: &str) {
        let layout = FrameLayout::new(planes.iter().map(|it| (&it.0, it.1))).unwrap();
        let mut slot = self.0.acquire_planes(&layout, &self.1, PATIENCE).unwrap();
        for (name, _, bytes) in planes {
            self.1.memcpy_htod(bytes, &mut slot.plane_mut::<u8>(name).unwrap()).unwrap();
        }
        slot.set_metadata(metadata.as_bytes()).unwrap();
        slot.publish().unwrap();
        self.0.flush(PATIENCE).unwrap();
    }
}

pub struct Rig {
    pub folder: TempDir,
    display: String,
    _server: Process,
    _exclusive: MutexGuard<'static, ()>,
}

impl Rig {
    pub fn new() -> Self {
        let _exclusive = exclusive();
        let arguments = ["-displayfd", "1", "-nolisten", "tcp", "-noreset"];
        let mut server = Process::start(Command::new("Xvfb").args(arguments));
        let number = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next();
        let display = format!(":{}", number.unwrap().unwrap());
        Self { folder: TempDir::new().unwrap(), display, _server: server, _exclusive }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn export_on(&self, device: usize, options: ExportOptions) -> Exporter {
        let (cuda, options) = (cuda_context(device).unwrap(), options.serving_thread(true));
        Exporter(
            IpcExport::new(&cuda, &self.path("socket"), options).unwrap(),
            cuda.new_stream().unwrap(),
        )
    }

    pub fn export(&self, planes: &[Plane], metadata: &str) -> Exporter {
        let mut exporter = self.export_on(0, ExportOptions::new());
        exporter.publish(planes, metadata);
        exporter
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("DISPLAY", &self.display);
        command.env_remove("WAYLAND_DISPLAY").env_remove("WAYLAND_SOCKET");
        command
    }

    /// The viewer of this rig's export, in a window of 64×64.
    pub fn viewer(&self, options: &str) -> Command {
        let mut command = self.command(PROGRAM);
        command.args(["./socket", "--size", "64x64"]).args(options.split_whitespace());
        command
    }

    /// Runs a script from the first frame on, and gives the titles that it printed.
    pub fn view(&self, options: &str, script: &str) -> Vec<String> {
        Process::start(self.viewer(options).arg(format!("--script=wait frame;{script}"))).succeed()
    }

    pub fn shot(&self, name: &str) -> Shot {
        let file = BufReader::new(std::fs::File::open(self.path(name)).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        let mut bytes = vec![0; 64 * 64 * 3];
        let info = reader.next_frame(&mut bytes).unwrap();
        assert_eq!((info.width, info.height), (64, 64));
        Shot(bytemuck::cast_slice(&bytes).into())
    }
}

#[derive(Debug, PartialEq)]
pub struct Shot(Vec<[u8; 3]>);

impl Shot {
    pub fn at(&self, x: usize, y: usize) -> [u8; 3] {
        self.0[64 * y + x]
    }

    /// The middles of the four quarters, in reading order.
    pub fn quarters(&self) -> [[u8; 3]; 4] {
        [(16, 16), (48, 16), (16, 48), (48, 48)].map(|(x, y)| self.at(x, y))
    }
}
