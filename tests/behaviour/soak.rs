//! A million hand-overs, and ten times the usual sizes. Costs are printed, not judged.

use std::time::Instant;

use cuda_gl_interop::channel::{ChannelOptions, Policy, cuda_to_gl};
use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::ipc::IpcExport;
use cuda_gl_interop::{
    BoundBuffer, BufferTarget, ImageShape, RegisterFlags as Flags, RegisteredBuffer, RowOrder,
};

use crate::ipc::Peer;
use crate::support::ipc::{Compute, Place, every, join, shape};
use crate::support::kernels::STEP;
use crate::support::{
    PATIENCE, Rig, cuda, eventually, free_memory, on_route, open_descriptors, require_gpu,
};
use crate::{count_wrong, fill};

const WORDS: usize = 256;

/// Has GL copy the last word of the buffer that is bound for reading, and checks them all at the end.
struct Log<'a> {
    rig: &'a Rig,
    buffer: RegisteredBuffer<u32>,
    entries: u32,
}

impl<'a> Log<'a> {
    fn new(rig: &'a Rig, frames: u32) -> Self {
        Self { rig, buffer: rig.create_buffer(frames as usize, Flags::NONE).unwrap(), entries: 0 }
    }

    fn add(&mut self, _source: BoundBuffer<'_>) {
        let (from, to) = (BufferTarget::CopyRead, BufferTarget::CopyWrite);
        let (_target, offset) = (self.buffer.bind(to).unwrap(), 4 * self.entries as i32);
        unsafe {
            self.rig.gl().copy_buffer_sub_data(
                from.gl_enum(),
                to.gl_enum(),
                4 * (WORDS as i32 - 1),
                offset,
                4,
            )
        };
        self.entries += 1;
    }

    fn check(self) {
        let expected = (0..self.entries).map(|stamp| stamp + (WORDS as u32 - 1) * STEP);
        assert!(self.buffer.read().unwrap().into_iter().eq(expected), "a wrong frame");
    }
}

fn guards(rig: &Rig, frames: u32) {
    let (mut buffer, mut log) =
        (rig.create_buffer::<u32>(WORDS, Flags::WRITE_DISCARD).unwrap(), Log::new(rig, frames));
    for stamp in 0..frames {
        let mut mapped = buffer.map(&rig.stream).unwrap();
        fill!(rig.kernels, rig.stream, mapped, stamp);
        mapped.unmap().unwrap();
        log.add(buffer.bind(BufferTarget::CopyRead).unwrap());
    }
    log.check();
}

fn channel(rig: &Rig, frames: u32) {
    let options = ChannelOptions::new().policy(Policy::Every).slots(32);
    let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, WORDS as u32, 1, options).unwrap();
    let (mut log, stream, kernels) = (Log::new(rig, frames), &rig.stream, &rig.kernels);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for stamp in 0..frames {
                let mut slot = sender.acquire(stream, PATIENCE).unwrap();
                fill!(kernels, stream, slot, stamp);
                slot.publish(()).unwrap();
            }
        });
        for _ in 0..frames {
            eventually(|| {
                receiver
                    .try_recv()
                    .unwrap()
                    .map(|frame| log.add(frame.bind(BufferTarget::CopyRead).unwrap()))
            });
        }
    });
    log.check();
}

fn processes(frames: u32) {
    let (place, compute) = (Place::new(), Compute::new());
    let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(32)).unwrap();
    let mut reader = Peer::start("read", &place);
    export.wait_for_readers(1, PATIENCE).unwrap();
    for stamp in 1..=frames {
        let mut slot = export.acquire(shape(WORDS as u32, 1), &compute.stream, PATIENCE).unwrap();
        fill!(compute.kernels, compute.stream, slot, stamp);
        slot.publish().unwrap();
    }
    drop(export);
    assert_eq!([(); 3].map(|()| reader.hear())[2], format!("ended after {frames} frames, 0 wrong"));
}

fn resident_bytes() -> usize {
    4096 * std::fs::read_to_string("/proc/self/statm")
        .unwrap()
        .split(' ')
        .nth(1)
        .unwrap()
        .parse::<usize>()
        .unwrap()
}

#[test]
#[ignore = "needs a real GPU, and a minute"]
fn a_million_hand_overs_leave_nothing_behind() {
    require_gpu();
    on_route("shared", |rig| {
        let rounds = [(); 5].map(|()| {
            let start = Instant::now();
            guards(rig, 10_000);
            channel(rig, 150_000);
            processes(40_000);
            unsafe { rig.gl().finish() };
            let held = (free_memory(), resident_bytes(), open_descriptors());
            println!(
                "200,000 in {:.1?}; free device bytes, resident bytes, descriptors: {held:?}",
                start.elapsed()
            );
            held
        });
        let [(free, resident, descriptors), .., last] = rounds;
        // Ten bytes lost in each hand-over would show.
        let is_kept = last.0 >= free && last.1 <= resident + 8_000_000 && last.2 <= descriptors;
        assert!(is_kept, "free device bytes, resident bytes, descriptors: {rounds:?}");
    });
}

fn timed<R>(what: &str, work: impl FnOnce() -> R) -> R {
    let (start, result) = (Instant::now(), work());
    println!("{what}: {:.1?}", start.elapsed());
    result
}

#[test]
#[ignore = "needs a real GPU"]
fn a_thousand_registered_objects() {
    require_gpu();
    on_route("mapped", |rig| {
        for count in [100, 1000] {
            let create = |_| rig.create_buffer::<u32>(WORDS, Flags::NONE).unwrap();
            let mut buffers: Vec<_> =
                timed(&format!("register {count}"), || (0..count).map(create).collect());
            for pass in ["first", "later"] {
                timed(&format!("map, fill and unmap {count}, {pass}"), || {
                    let mut batch = rig.map_all(&mut buffers[..], &rig.stream).unwrap();
                    for (stamp, mut view) in (0..).zip(batch.views()) {
                        fill!(rig.kernels, rig.stream, view, stamp);
                    }
                    batch.unmap().unwrap();
                    rig.stream.synchronize().unwrap();
                });
            }
            let mut log = Log::new(rig, count);
            buffers.iter().for_each(|buffer| log.add(buffer.bind(BufferTarget::CopyRead).unwrap()));
            log.check();
            timed(&format!("release {count}"), || drop(buffers));
        }
    });
}

#[test]
#[ignore = "needs a real GPU with 12 GiB"]
fn a_16384_pixel_square_and_3_gib() {
    require_gpu();
    on_route("shared", |rig| {
        let (stream, place) = (&rig.stream, Place::new());
        let mut wrong = stream.alloc_zeros::<u32>(1).unwrap();
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        for side in [4096, 16384] {
            let mut image =
                rig.create_image::<R32Ui>(ImageShape::texture_2d(side, side), Flags::NONE).unwrap();
            let mut source = stream.alloc_zeros::<u32>((side * side) as usize).unwrap();
            fill!(rig.kernels, stream, source, side);
            for pass in ["first", "second", "later"] {
                timed(&format!("into a {side}x{side} image and on to a reader, {pass}"), || {
                    image.map(stream).unwrap().copy_from(&source, RowOrder::TopFirst).unwrap();
                    export.publish_image(&mut image, RowOrder::TopFirst, stream, PATIENCE).unwrap();
                    let frame = import.recv(stream, PATIENCE).unwrap();
                    count_wrong!(rig.kernels, stream, frame, side, 0, wrong);
                    assert_eq!(stream.clone_dtoh(&wrong).unwrap(), [0]);
                });
            }
        }
        for mebibytes in [300, 3072] {
            let len = mebibytes << 18;
            let create = || rig.create_buffer::<u32>(len as usize, Flags::NONE).unwrap();
            let mut buffer = timed(&format!("create a {mebibytes} MiB buffer"), create);
            assert!(resident_bytes() < 1 << 30, "the buffer is in host memory too");
            for (stamp, pass) in (1..).zip(["first", "second", "later"]) {
                timed(&format!("into a {mebibytes} MiB buffer and on to a reader, {pass}"), || {
                    let mut mapped = buffer.map(stream).unwrap();
                    fill!(rig.kernels, stream, mapped, stamp);
                    mapped.unmap().unwrap();
                    buffer.write(len as usize - 1, &[0]).unwrap();
                    export.publish_buffer(&mut buffer, shape(len, 1), stream, PATIENCE).unwrap();
                    let frame = import.recv(stream, PATIENCE).unwrap();
                    let (filled, written) = (
                        frame.slice(..len as usize - 1).unwrap(),
                        frame.slice(len as usize - 1..).unwrap(),
                    );
                    count_wrong!(rig.kernels, stream, filled, stamp, 0, wrong);
                    assert_eq!(
                        [stream.clone_dtoh(&wrong).unwrap(), stream.clone_dtoh(&written).unwrap()],
                        [[0], [0]]
                    );
                });
            }
        }
    });
}
