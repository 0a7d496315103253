//! The GL thread takes the newest frame, reads a word and finishes, while a worker fills the GPU
//! with 50 ms kernels. Every timed step has a new frame, and starts 5 ms into the next kernel.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use cuda_gl_interop::Interop;
use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl};
use cuda_gl_interop::cudarc::driver::{DevicePtr, LaunchConfig, PushKernelArg, result};
use cuda_gl_interop::glow::HasContext;

use crate::bench::{Bench, RawBuffer, map, unmap, while_mapped};
use crate::measure::{Route, Row, Samples, interleave, micros, route};
use crate::support::kernels::ONE_THREAD;
use crate::support::{PATIENCE, cuda};

/// `produce` queues a frame with a stamp; `take` makes the newest one GL's, and gives its buffer.
fn time(
    bench: &Bench,
    first: u32,
    mut produce: impl FnMut(u32) + Send,
    mut take: impl FnMut(&dyn Fn(u32)),
) -> Samples {
    let (frames, stream, spin) =
        (bench.count(7), &bench.filler.stream, bench.rig.kernels.get("spin"));
    // More blocks than a GPU holds at once would run in waves; an H100 holds 264 of these.
    let everywhere = LaunchConfig {
        grid_dim: (bench.count(264), 1, 1),
        block_dim: (1024, 1, 1),
        shared_mem_bytes: 0,
    };
    let ((finished, news), (proceed, permission)) = (mpsc::channel(), mpsc::channel());
    let mut samples = Samples::default();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for stamp in first..first + frames {
                produce(stamp);
                stream.synchronize().unwrap();
                unsafe { stream.launch_builder(&spin).arg(&50_000u32).launch(everywhere) }.unwrap();
                finished.send(stamp).unwrap();
                // So that the step knows which stamp to expect. The GPU is busy meanwhile.
                permission.recv().unwrap();
            }
            stream.synchronize().unwrap();
        });
        for stamp in news {
            std::thread::sleep(Duration::from_millis(5));
            let start = Instant::now();
            take(&|buffer| bench.log_last_word(buffer, stamp - first));
            samples.host.push(micros(start.elapsed()));
            unsafe { bench.rig.gl().finish() };
            samples.frame.push(micros(start.elapsed()));
            proceed.send(()).unwrap();
        }
    });
    Samples { wrong: bench.count_wrong(first..first + frames), ..samples }
}

fn channel<'a>(bench: &'a Bench, name: &'static str, interop: &Interop) -> Route<'a> {
    let (mut sender, mut receiver) =
        cuda_to_gl::<u32, ()>(interop, bench.width, bench.height, ChannelOptions::new()).unwrap();
    let filler = &bench.filler;
    route(name, move |first| {
        let produce = |stamp| {
            let mut slot = sender.acquire(&filler.stream, PATIENCE).unwrap();
            fill_frame!(filler, &mut slot, stamp);
            slot.publish(()).unwrap();
        };
        time(bench, first, produce, |read| read(receiver.latest().unwrap().unwrap().gl_name()))
    })
}

/// The worker writes the mapped one of two buffers, so the GL thread queues no CUDA work that would
/// wait behind a kernel. It only maps and unmaps, on a stream that is otherwise idle.
fn raw_double_buffer(bench: &Bench) -> Route<'_> {
    let mut buffers = [(); 2].map(|()| RawBuffer::register(bench.new_gl_buffer()));
    let (filler, idle) = (&bench.filler, cuda().new_stream().unwrap());
    route("raw-double-buffer", move |first| {
        // The messages between the two threads in `time` order each store before its load.
        let pointer = AtomicU64::new(0);
        let lend = |buffer: &RawBuffer| {
            map(&[buffer.resource], &idle);
            pointer.store(buffer.pointer(), Relaxed);
        };
        let produce = |stamp| {
            // The worker waits for the map, so that the GL thread need not record an event.
            idle.synchronize().unwrap();
            filler.fill_raw(pointer.load(Relaxed), stamp);
        };
        lend(&buffers[0]);
        let samples = time(bench, first, produce, |read| {
            // The map comes last: an unmap behind it would make GL wait for one more switch.
            unmap(&[buffers[0].resource], &idle);
            read(buffers[0].name);
            buffers.swap(0, 1);
            lend(&buffers[0]);
        });
        unmap(&[buffers[0].resource], &idle);
        samples
    })
}

/// The same beside 15 more streams, each with a short kernel queued behind a long one. Streams share
/// a few hardware queues, so one of the crate's could end up behind them.
fn crowded<'a>(bench: &'a Bench, name: &'static str, interop: &Interop) -> Route<'a> {
    let (mut sender, mut receiver) =
        cuda_to_gl::<u32, ()>(interop, bench.width, bench.height, ChannelOptions::new()).unwrap();
    let (filler, spin) = (&bench.filler, bench.rig.kernels.get("spin"));
    let streams = [(); 15].map(|()| cuda().new_stream().unwrap());
    route(name, move |first| {
        let produce = |stamp| {
            cuda().synchronize().unwrap();
            let mut slot = sender.acquire(&filler.stream, PATIENCE).unwrap();
            fill_frame!(filler, &mut slot, stamp);
            slot.publish(()).unwrap();
            filler.stream.synchronize().unwrap();
            for micros in [50_000u32, 1] {
                for stream in &streams {
                    unsafe { stream.launch_builder(&spin).arg(&micros).launch(ONE_THREAD) }
                        .unwrap();
                }
            }
        };
        time(bench, first, produce, |read| read(receiver.latest().unwrap().unwrap().gl_name()))
    })
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let (filler, gl_stream) = (&bench.filler, cuda().new_stream().unwrap());
    let (buffer, rendered) = (
        RawBuffer::register(bench.new_gl_buffer()),
        filler.stream.alloc_zeros::<u32>(bench.words()).unwrap(),
    );
    let pointer = rendered.device_ptr(&filler.stream).0;
    let produce = |stamp| {
        cuda().bind_to_thread().unwrap();
        filler.fill_raw(pointer, stamp);
    };
    let routes = vec![
        route("gl-alone", |first| {
            buffer.fill(filler, first);
            let samples = time(bench, first, produce, |read| read(buffer.name));
            Samples { wrong: bench.count_wrong((0..samples.frame.len()).map(|_| first)), ..samples }
        }),
        route("raw", |first| {
            time(bench, first, produce, |read| {
                let copy = || {
                    unsafe {
                        result::memcpy_dtod_async(
                            buffer.pointer(),
                            pointer,
                            4 * bench.words(),
                            gl_stream.cu_stream(),
                        )
                    }
                    .unwrap()
                };
                while_mapped(&[buffer.resource], &gl_stream, copy);
                read(buffer.name);
            })
        }),
        raw_double_buffer(bench),
        channel(bench, "channel-mapped", &bench.rig),
        crowded(bench, "channel-mapped-16", &bench.rig),
        channel(bench, "channel", &bench.fastest),
    ];
    interleave(bench.count(3), routes)
}
