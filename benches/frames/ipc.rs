//! GL writes a frame's last word, and another process reads it with a kernel and reports it.
//! The next frame starts only then, so this is a round trip.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::{GlExport, IpcExport, IpcImport};
use cuda_gl_interop::{BufferTarget, Error, Interop, RegisterFlags};

use crate::bench::Bench;
use crate::measure::{Route, Row, Samples, interleave, micros, route};
use crate::support::ipc::{Place, every, shape};
use crate::support::kernels::ONE_THREAD;
use crate::support::{Kernels, PATIENCE, cuda};

/// The other process.
pub fn read(path: &Path) {
    let (stream, kernel) = (cuda().new_stream().unwrap(), Kernels::load(&cuda()).get("last_word"));
    let mut import = IpcImport::<[u8; 4]>::connect(&cuda(), path, PATIENCE).unwrap();
    let (mut word, mut out) = (stream.alloc_zeros::<[u8; 4]>(1).unwrap(), std::io::stdout());
    loop {
        let frame = match import.recv(&stream, PATIENCE) {
            Err(Error::Disconnected { .. }) => return,
            frame => frame.unwrap(),
        };
        let (len, mut launch) = (frame.len() as u64, stream.launch_builder(&kernel));
        unsafe { launch.arg(&frame).arg(&len).arg(&mut word).launch(ONE_THREAD) }.unwrap();
        out.write_all(&stream.clone_dtoh(&word).unwrap()[0]).and_then(|()| out.flush()).unwrap();
    }
}

struct Reader {
    child: Child,
    place: Place,
}

impl Reader {
    fn rust() -> Self {
        Self::start(Command::new(std::env::current_exe().unwrap()).arg("--reader"), Place::new())
    }

    fn python(program: &str) -> Self {
        let place = Place::new();
        let module = place.directory.path().join("read_frames.py");
        std::fs::write(module, include_str!("../../examples/python/read_frames.py")).unwrap();
        let mut command = Command::new("python3");
        Self::start(command.current_dir(place.directory.path()).args(["-c", program]), place)
    }

    fn start(command: &mut Command, place: Place) -> Self {
        Self { child: command.arg(&*place).stdout(Stdio::piped()).spawn().unwrap(), place }
    }

    fn round_trips<'a>(
        mut self,
        bench: &'a Bench,
        name: &'static str,
        mut publish: impl FnMut([u8; 4]) + 'a,
    ) -> Route<'a> {
        route(name, move |first| {
            let mut samples = Samples::default();
            for stamp in (first..first + bench.count(100)).map(u32::to_le_bytes) {
                let (start, mut answer) = (Instant::now(), [0; 4]);
                publish(stamp);
                samples.host.push(micros(start.elapsed()));
                self.child.stdout.as_mut().unwrap().read_exact(&mut answer).unwrap();
                samples.frame.push(micros(start.elapsed()));
                samples.wrong += usize::from(answer != stamp);
            }
            samples
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// `publish_buffer`, which copies with GL on the Shared route, and with CUDA on the others.
fn staged<'a>(bench: &'a Bench, name: &'static str, interop: &Interop) -> Route<'a> {
    let (reader, stream) = (Reader::rust(), &bench.filler.stream);
    let mut export = IpcExport::new(&cuda(), &*reader.place, every(2)).unwrap();
    let mut buffer =
        interop.create_buffer::<[u8; 4]>(bench.words(), RegisterFlags::READ_ONLY).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    reader.round_trips(bench, name, move |stamp| {
        bench.write_last_word(buffer.gl_name(), stamp);
        export
            .publish_buffer(&mut buffer, shape(bench.width, bench.height), stream, PATIENCE)
            .unwrap();
        export.flush(PATIENCE).unwrap();
    })
}

/// The same by hand: `glCopyBufferSubData` into the slot.
fn gl_copy(bench: &Bench) -> Route<'_> {
    let (reader, gl, source) = (Reader::rust(), bench.rig.gl(), bench.new_gl_buffer());
    let mut export = GlExport::<[u8; 4]>::new(&bench.fastest, &*reader.place, every(2)).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    reader.round_trips(bench, "gl-copy", move |stamp| {
        bench.write_last_word(source, stamp);
        let slot = export.acquire(shape(bench.width, bench.height), PATIENCE).unwrap();
        let (from, to) = (glow::COPY_READ_BUFFER, glow::COPY_WRITE_BUFFER);
        let bound = slot.bind(BufferTarget::CopyWrite).unwrap();
        unsafe {
            gl.bind_buffer(from, source.try_into().ok().map(glow::NativeBuffer));
            gl.copy_buffer_sub_data(from, to, 0, 0, 4 * bench.words() as i32);
            gl.bind_buffer(from, None);
        }
        drop(bound);
        slot.publish().unwrap();
        export.flush(PATIENCE).unwrap();
    })
}

fn zero_copy<'a>(bench: &'a Bench, name: &'static str, reader: Reader) -> Route<'a> {
    let mut export = GlExport::<[u8; 4]>::new(&bench.fastest, &*reader.place, every(2)).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    reader.round_trips(bench, name, move |stamp| {
        let slot = export.acquire(shape(bench.width, bench.height), PATIENCE).unwrap();
        bench.write_last_word(slot.gl_name(), stamp);
        slot.publish().unwrap();
        export.flush(PATIENCE).unwrap();
    })
}

fn has_modules(modules: &str) -> bool {
    let finder = "import importlib.util as u, sys; exit(not all(map(u.find_spec, sys.argv[1:])))";
    let status = Command::new("python3").args(["-c", finder]).args(modules.split(' ')).status();
    status.is_ok_and(|status| status.success())
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let mut routes = vec![
        staged(bench, "staged", &bench.fastest),
        staged(bench, "staged-mapped", &bench.rig),
        gl_copy(bench),
        zero_copy(bench, "zero-copy", Reader::rust()),
    ];
    for (name, modules, program) in [
        ("python", "torch", include_str!("reader.py")),
        ("python-package", "torch cuda_gl_interop", include_str!("package_reader.py")),
    ] {
        if has_modules(modules) {
            routes.push(zero_copy(bench, name, Reader::python(program)));
        } else {
            println!("ipc          {name:<20} not run: it needs the modules {modules}");
        }
    }
    interleave(bench.count(5), routes)
}
