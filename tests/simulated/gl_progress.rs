//! Frames that GL writes are seen to finish with no wait, and GL copies only where that is proved.

use cuda_gl_interop::channel::{ChannelOptions, gl_to_cuda};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::{GlExport, IpcExport, IpcImport};
use cuda_gl_interop::{Error, RegisterFlags as Flags, RegisteredBuffer};

use crate::assert_error;
use crate::support::driver::TestDriver;
use crate::support::ipc::{Place, every, join, shape};
use crate::support::{PATIENCE, Rig, cuda, eventually, on_a_thread, on_route};

struct Link<'a> {
    rig: &'a Rig,
    export: IpcExport<u32>,
    import: IpcImport<u32>,
    _place: Place,
}

impl<'a> Link<'a> {
    fn new(rig: &'a Rig) -> Self {
        let place = Place::new();
        let export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        Self { rig, import: join(&export, &place), export, _place: place }
    }

    /// Returns whether CUDA copied it.
    fn publish(&mut self, buffer: &mut RegisteredBuffer<u32>, value: u32) -> bool {
        buffer.write(0, &[value]).unwrap();
        let [maps] = TestDriver::get().count(["cuGraphicsMapResources"], || {
            self.export.publish_buffer(buffer, shape(1, 1), &self.rig.stream, PATIENCE).unwrap();
        });
        maps > 0
    }

    fn expect(&mut self, value: u32) {
        let frame = self.import.recv(&self.rig.stream, PATIENCE).unwrap();
        assert_eq!(self.rig.stream.clone_dtoh(&frame).unwrap(), [value]);
    }

    fn expect_cuda_to_copy(&mut self, buffer: &mut RegisteredBuffer<u32>) {
        for value in 1..10 {
            assert!(self.publish(buffer, value));
            self.expect(value);
        }
    }

    /// Sends frames until GL has copied several in a row.
    fn warm_up(&mut self, buffer: &mut RegisteredBuffer<u32>) {
        let mut is_by_gl = |value| {
            let is_by_cuda = self.publish(buffer, value);
            self.expect(value);
            !is_by_cuda
        };
        eventually(|| (1..=4).all(&mut is_by_gl).then_some(()));
    }
}

fn gl_buffers(rig: &Rig) -> usize {
    let names = (1..1000u32).map(|name| glow::NativeBuffer(name.try_into().unwrap()));
    names.filter(|&name| unsafe { rig.gl().is_buffer(name) }).count()
}

#[test]
fn publishing_does_not_wait_for_gl() {
    on_route("shared", |rig| {
        let (mut sender, mut receiver) =
            gl_to_cuda::<u32, ()>(rig, 1, 1, ChannelOptions::new()).unwrap();
        let place = Place::new();
        let mut export = GlExport::<u32>::new(rig, &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let mut buffer = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
        let mut link = Link::new(rig);
        link.warm_up(&mut buffer);
        let mut channel_slot = sender.acquire(PATIENCE).unwrap();
        channel_slot.write(0, &[7]).unwrap();
        let mut export_slot = export.acquire(shape(1, 1), PATIENCE).unwrap();
        export_slot.write(0, &[8]).unwrap();

        TestDriver::get().set(c"busy_gl", 1);
        channel_slot.publish(()).unwrap();
        export_slot.publish().unwrap();
        link.publish(&mut buffer, 9);
        std::thread::sleep(std::time::Duration::from_millis(10));
        assert!(receiver.try_recv(&rig.stream).unwrap().is_none());
        assert!(import.try_recv(&rig.stream).unwrap().is_none());
        assert!(link.import.try_recv(&rig.stream).unwrap().is_none());

        TestDriver::get().set(c"busy_gl", 0);
        let frame = receiver.recv(&rig.stream, PATIENCE).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), [7]);
        let frame = import.recv(&rig.stream, PATIENCE).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), [8]);
        link.expect(9);
    });
}

#[test]
fn cuda_copies_into_memory_that_gl_has_failed_to_import() {
    on_route("shared", |rig| {
        let mut buffer = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
        // This gives the context a mailbox that works.
        let mut first = Link::new(rig);
        first.warm_up(&mut buffer);
        TestDriver::get().set(c"unbacked_imports", 1);
        Link::new(rig).expect_cuda_to_copy(&mut buffer);
    });
}

#[test]
fn and_where_gl_cannot_be_seen_to_finish() {
    for setting in [c"no_host_nodes", c"no_memory_objects", c"unbacked_imports"] {
        on_route("shared", |rig| {
            TestDriver::get().set(setting, 1);
            let mut buffer = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
            Link::new(rig).expect_cuda_to_copy(&mut buffer);
        });
    }
}

#[test]
fn an_export_leaves_gl_nothing_wherever_it_is_dropped() {
    on_route("shared", |rig| {
        let mut buffer = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
        let held = || (gl_buffers(rig), TestDriver::get().live_objects());
        // The `Interop` keeps what tells that GL has finished.
        Link::new(rig).warm_up(&mut buffer);
        let before = held();

        let mut link = Link::new(rig);
        link.warm_up(&mut buffer);
        assert!(gl_buffers(rig) > before.0);
        drop(link);
        assert_eq!(held(), before);

        let mut link = Link::new(rig);
        link.warm_up(&mut buffer);
        let Link { export, import, .. } = link;
        on_a_thread(|| drop((export, import)));
        buffer.read().unwrap();
        assert_eq!(held(), before);
    });
}

#[test]
fn gl_lets_go_of_spare_memory_when_there_is_no_other() {
    on_route("shared", |rig| {
        let mut buffer = rig.create_buffer::<u32>(1 << 20, Flags::NONE).unwrap();
        let mut link = Link::new(rig);
        link.warm_up(&mut buffer);
        let before = gl_buffers(rig);
        TestDriver::get().fail_always(c"cuMemCreate", 2);
        for _ in 0..2 {
            let larger = shape(1024, 1024);
            let result = link.export.publish_buffer(&mut buffer, larger, &rig.stream, PATIENCE);
            assert_error!(result, Error::OutOfMemory { .. });
        }
        TestDriver::get().heal();
        // Each import keeps its memory from the GPU, though CUDA has freed it.
        assert!(gl_buffers(rig) < before);
    });
}

#[test]
fn a_failed_trial_does_not_pass_by_a_later_ones_word() {
    const WORDS_IN_TURN: usize = 8191;
    on_route("shared", |rig| {
        let mut buffer = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
        let mut good = Link::new(rig);
        good.warm_up(&mut buffer);
        TestDriver::get().set(c"unbacked_imports", 1);
        let mut bad = Link::new(rig);
        for value in [1, 2] {
            bad.publish(&mut buffer, value);
            bad.expect(value);
        }
        TestDriver::get().set(c"unbacked_imports", 0);
        let mut words = 2;
        while words < WORDS_IN_TURN {
            words += usize::from(!good.publish(&mut buffer, 3));
            good.expect(3);
        }
        let mut later = Link::new(rig);
        for value in [1, 2] {
            later.publish(&mut buffer, value);
            later.expect(value);
        }
        for value in 4..8 {
            bad.publish(&mut buffer, value);
            bad.expect(value);
        }
    });
}

#[test]
fn a_frame_that_outlives_its_interop_keeps_nobody_behind_a_kernel() {
    on_route("shared", |rig| {
        let driver = TestDriver::get();
        let interop = rig.builder.clone().build_on(&rig.context).unwrap();
        let mut buffer = interop.create_buffer::<u32>(1, Flags::NONE).unwrap();
        let mut link = Link::new(rig);
        link.warm_up(&mut buffer);
        driver.set(c"busy_gl", 1);
        assert!(!link.publish(&mut buffer, 9));
        drop((buffer, interop));
        let blocks = driver.blocks(&cuda().new_stream().unwrap(), || {
            driver.set(c"busy_gl", 0);
            assert!(link.export.flush(PATIENCE).unwrap());
        });
        link.expect(9);
        assert!(!blocks);
    });
}

#[test]
fn an_export_that_was_dropped_elsewhere_keeps_no_gl_call_behind_a_kernel() {
    on_route("shared", |rig| {
        let mut buffer = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
        let mut link = Link::new(rig);
        link.warm_up(&mut buffer);
        let Link { export, import, .. } = link;
        on_a_thread(|| drop((export, import)));
        let write = || buffer.write(0, &[1]).unwrap();
        assert!(!TestDriver::get().blocks(&cuda().new_stream().unwrap(), write));
    });
}
