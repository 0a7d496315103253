//! What gets published, and what arrives.

use cuda_gl_interop::format::{R32Ui, Rgba8, Rgba32F};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::{ExportOptions, FrameShape, GlExport, IpcExport};
use cuda_gl_interop::{
    Attachment, BufferTarget, Error, ImageShape, RegisterFlags as Flags, Route, RowOrder,
};

use super::{BRIEF, without_gl};
use crate::support::ipc::{Place, every, join, shape};
use crate::support::{PATIENCE, cuda, each_channel_route, each_route, eventually, gl, pattern};
use crate::{assert_error, count_wrong, fill};

#[test]
fn buffers_images_captures_and_slices_are_staged() {
    each_route(|rig| unsafe {
        let (place, stream) = (Place::new(), &rig.stream);
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let mut expect = |sequence: u64, shape: FrameShape, words: &[u32]| {
            let frame = import.recv(stream, PATIENCE).unwrap();
            assert_eq!((frame.sequence(), frame.shape()), (sequence, shape));
            assert!(frame.age() < PATIENCE && !frame.time().is_zero());
            assert_eq!(stream.clone_dtoh(&frame).unwrap(), words);
        };

        let mut buffer = rig.create_buffer_from(&[1u32, 2, 3, 4, 5], Flags::READ_ONLY).unwrap();
        std::mem::forget(buffer.bind(BufferTarget::Texture).unwrap());
        let sequence = export.publish_buffer(&mut buffer, shape(2, 2), stream, PATIENCE).unwrap();
        expect(sequence, shape(2, 2), &[1, 2, 3, 4]);
        assert_eq!(
            rig.gl().get_parameter_i32(glow::TEXTURE_BUFFER_BINDING) as u32,
            buffer.gl_name()
        );

        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(1, 2), Flags::NONE).unwrap();
        image.write(0, 0, &[6, 7], RowOrder::BottomFirst).unwrap();
        for (order, words) in [(RowOrder::BottomFirst, [6, 7]), (RowOrder::TopFirst, [7, 6])] {
            let sequence = export.publish_image(&mut image, order, stream, PATIENCE).unwrap();
            expect(sequence, FrameShape::new(1, 2, order).with_format::<R32Ui>(), &words);
        }

        let scene = gl::framebuffer(rig.gl(), &[(glow::COLOR_ATTACHMENT0, glow::R32UI)], 0, 3, 1);
        rig.gl().clear_buffer_u32_slice(glow::COLOR, 0, &[8; 4]);
        let (mut capture, color) =
            (rig.create_capture::<R32Ui>(3, 1).unwrap(), Attachment::color(scene, 0));
        export.publish_capture(&mut capture, color, RowOrder::TopFirst, stream, PATIENCE).unwrap();
        expect(4, shape(3, 1).with_format::<R32Ui>(), &[8; 3]);

        let pooled = stream.clone_htod(&[9u32, 10]).unwrap();
        let mut publish = |shape| export.publish_slice(&pooled, shape, stream, PATIENCE);
        assert_error!(publish(shape(3, 1)), Error::InvalidArgument { argument: "source", .. });
        assert_error!(publish(shape(0, 1)), Error::ZeroSize);
        assert_error!(publish(shape(1 << 20, 1 << 20)), Error::TooLarge { .. });
        assert_error!(
            publish(shape(1, 1).with_format::<Rgba32F>()),
            Error::UnsupportedFormat { .. }
        );
        publish(shape(2, 1)).unwrap();
        drop(pooled);
        expect(5, shape(2, 1), &[9, 10]);
    });
}

#[test]
fn gl_writes_a_slot_and_the_reader_shows_it_in_a_texture() {
    each_channel_route(|rig| unsafe {
        let place = Place::new();
        let mut export = GlExport::new(rig, &*place, every(2)).unwrap();
        assert_eq!(export.route() == Route::Shared, rig.why_not(Route::Shared).is_none());
        let mut import = join(&export, &place);
        let scene =
            gl::framebuffer(rig.gl(), &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 900, 900);
        let sides = [5, 5, 5, 900, 900, 7, 5, 5];
        for (stamp, side) in (1..).zip(sides) {
            drop(export.acquire(shape(9, 9), PATIENCE).unwrap());
            rig.gl().clear_buffer_f32_slice(glow::COLOR, 0, &[f32::from(stamp) / 255.0; 4]);
            let mut slot = export.acquire(shape(side, side), PATIENCE).unwrap();
            slot.capture::<Rgba8>(Attachment::color(scene, 0)).unwrap();
            slot.write(0, &[[0xff; 4]]).unwrap();
            assert_eq!(slot.publish().unwrap(), stamp.into());
            assert!(export.flush(PATIENCE).unwrap());

            let frame = import.recv(&rig.stream, PATIENCE).unwrap();
            assert_eq!(frame.shape(), shape(side, side).with_format::<Rgba8>());
            let mut image =
                rig.create_image::<Rgba8>(ImageShape::texture_2d(side, side), Flags::NONE).unwrap();
            image.map(&rig.stream).unwrap().copy_from(&frame, frame.shape().order).unwrap();
            let shown = image.read(0, 0, RowOrder::TopFirst).unwrap();
            assert!(shown[0] == [0xff; 4] && shown[1..].iter().all(|&pixel| pixel == [stamp; 4]));
        }
        for _ in 0..2 {
            export.acquire(shape(1, 1), PATIENCE).unwrap().publish().unwrap();
        }
        assert!(export.try_acquire(shape(1, 1)).unwrap().is_none());
        assert_error!(export.acquire(shape(1, 1), BRIEF), Error::TimedOut);
        drop(export);
        assert_eq!(
            [(); 2].map(|()| import.recv(&rig.stream, PATIENCE).unwrap().sequence()),
            [9, 10]
        );
        assert_error!(import.recv(&rig.stream, PATIENCE), Error::Disconnected { .. });
    });
}

#[test]
fn a_dropped_or_forgotten_slot_is_never_delivered_and_never_lost() {
    without_gl(|compute| {
        let (place, other) = (Place::new(), cuda().new_stream().unwrap());
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let slot = export.acquire(shape(64, 64), &other, PATIENCE).unwrap();
        assert_eq!(other.clone_dtoh(&slot).unwrap(), [0; 64 * 64]);
        drop(slot);
        for round in 1..=6 {
            let mut slot = export.acquire(shape(64, 64), &other, PATIENCE).unwrap();
            fill!(compute.kernels, other, slot, 666, 3000);
            if round % 2 == 0 {
                drop(slot)
            } else {
                std::mem::forget(slot)
            }
            assert!(import.try_recv(&compute.stream).unwrap().is_none());
            compute.send(&mut export, shape(64, 64));
            assert_eq!(compute.next(&mut import).unwrap(), round);
        }
    });
}

#[test]
fn every_frame_comes_in_order_and_is_kept_until_the_readers_work_is_done() {
    without_gl(|compute| {
        let (place, late) = (Place::new(), cuda().new_stream().unwrap());
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let (mut quick, mut slow) = (join(&export, &place), join(&export, &place));
        let mut wrong = late.alloc_zeros::<u32>(1).unwrap();
        compute.send(&mut export, shape(50, 40));
        for sequence in 1..=12 {
            compute.send(&mut export, shape(50, 40));
            assert_eq!(compute.next(&mut quick).unwrap(), sequence);
            assert_error!(export.acquire(shape(50, 40), &compute.stream, BRIEF), Error::TimedOut);
            let frame = slow.recv(&compute.stream, PATIENCE).unwrap();
            count_wrong!(compute.kernels, late, frame, sequence as u32, 3000, wrong);
            if sequence % 3 == 0 {
                std::mem::forget(frame);
                let refused =
                    slow.try_recv(&crate::support::owner::second_context().default_stream());
                assert_error!(refused, Error::WrongCudaContext);
            }
        }
        assert_eq!(late.clone_dtoh(&wrong).unwrap(), [0]);
    });
}

#[test]
fn a_slow_reader_gets_the_newest_frame_even_from_an_idle_exporter() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        compute.send(&mut export, shape(8, 8));
        assert!(export.flush(PATIENCE).unwrap());
        let mut import = join(&export, &place);
        assert_eq!(
            compute.next(&mut import).unwrap(),
            1,
            "a late reader starts with what there is"
        );
        for round in 1..=5 {
            (0..20).for_each(|_| _ = compute.send(&mut export, shape(8 * round, 8)));
            assert!(export.flush(PATIENCE).unwrap());
            assert_eq!(compute.next(&mut import).unwrap(), u64::from(1 + 20 * round));
            assert_error!(import.recv(&compute.stream, BRIEF), Error::TimedOut);
        }
        let counts = export.counts();
        assert_eq!((counts.published, counts.shown, counts.skipped), (101, 6, 95));
    });
}

#[test]
fn held_frames_survive_newer_ones_a_resize_and_the_exporter() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let mut imports = [(); 8].map(|()| join(&export, &place));
        let held = imports.each_mut().map(|import| {
            let newest = compute.send(&mut export, shape(30, 30));
            assert!(export.flush(PATIENCE).unwrap());
            (newest, import.recv(&compute.stream, PATIENCE).unwrap())
        });
        for side in [30, 1100, 2] {
            (0..15).for_each(|_| _ = compute.send(&mut export, shape(side, side)));
        }
        drop(export);
        for (sequence, frame) in held {
            assert_eq!(compute.stream.clone_dtoh(&frame).unwrap(), pattern(900, sequence as u32));
        }
        for import in &mut imports {
            assert_eq!(compute.next(import).unwrap(), 53);
            assert_error!(compute.next(import), Error::Disconnected { .. });
        }
    });
}

#[test]
fn the_ring_gives_back_the_memory_of_readers_that_left() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let settled = |export: &mut IpcExport<u32>| {
            (0..30).for_each(|_| _ = compute.send(export, shape(4, 4)));
            assert!(export.flush(PATIENCE).unwrap());
            crate::support::open_descriptors()
        };
        let before = settled(&mut export);
        let mut imports = [(); 6].map(|()| join(&export, &place));
        for import in &mut imports {
            settled(&mut export);
            std::mem::forget(import.recv(&compute.stream, PATIENCE).unwrap());
        }
        drop(imports);
        eventually(|| (settled(&mut export) <= before).then_some(()));
    });
}

/// A slot's memory is set aside while its frames have another size, and comes back with the old size.
#[test]
fn memory_that_comes_back_to_a_slot_is_sent_again() {
    without_gl(|compute| {
        let place = Place::new();
        let stream = &compute.stream;
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let mut import = join(&export, &place);
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..60 {
            let mut last = 0;
            for _ in 0..random.u8(1..4) {
                let height = if random.bool() { 1 } else { 1200 };
                let slot = export.acquire(shape(1024, height), stream, PATIENCE).unwrap();
                last = slot.publish().unwrap();
            }
            export.flush(PATIENCE).unwrap();
            while import.recv(stream, PATIENCE).unwrap().sequence() != last {}
        }
    });
}
