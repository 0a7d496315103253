//! Frames with planes and metadata, readers with no type, and readers that keep frames.

use cuda_gl_interop::format::Rgba16F;
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::ipc::{
    ExportOptions, GlExport, IpcBuffer, IpcError, IpcExport, IpcImport, MAX_METADATA,
};
use cuda_gl_interop::{Element, Error, FrameLayout, Planes, RowOrder, Scalar, TensorLayout};

use super::{BRIEF, Compute, without_gl};
#[cfg(unix)]
use crate::support::ipc::is_readable;
use crate::support::ipc::{Place, every, join, shape, try_join};
use crate::support::planes::{NAMES, camera, scene, stamp};
use crate::support::{PATIENCE, cuda, each_channel_route, eventually, on_a_thread, pattern};
use crate::{assert_error, capture_planes, fill_planes};

/// Like `glam::Vec4`, it tells nothing of what it is made of.
type Vec4 = [[f32; 2]; 2];

fn send<T: Element>(
    compute: &Compute,
    export: &mut IpcExport<T>,
    layout: &FrameLayout,
    metadata: &[u8],
) {
    let sequence = export.counts().published + 1;
    let mut slot = export.acquire_planes(layout, &compute.stream, PATIENCE).unwrap();
    fill_planes!(compute.kernels, compute.stream, slot, sequence, 300);
    if !metadata.is_empty() {
        slot.set_metadata(metadata).unwrap();
    }
    assert_error!(slot.set_metadata(&[0; MAX_METADATA + 1]), Error::TooLarge { .. });
    slot.publish().unwrap();
}

#[test]
fn a_reader_with_no_type_learns_each_frames_planes_and_metadata() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export: IpcExport = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import: IpcImport = join(&export, &place);
        let metadata = [&b"pose"[..], b"other", b"", &[7; MAX_METADATA], b"", b"x"];
        for (sequence, metadata) in (1..).zip(metadata) {
            let width = [3, 700, 700, 1, 3, 3][sequence as usize - 1];
            let layout = camera(width, 400, RowOrder::BottomFirst);
            send(compute, &mut export, &layout, metadata);
            let frame = import.recv(&compute.stream, PATIENCE).unwrap();
            assert_eq!((frame.layout(), frame.metadata()), (&layout, metadata));
            assert_eq!(
                (frame.shape().width, frame.shape().order),
                (width as u32, RowOrder::BottomFirst)
            );
            for (index, name) in NAMES.into_iter().enumerate() {
                let words = frame.plane::<u8>(name).unwrap().cast::<u32>().unwrap();
                assert!(
                    compute.stream.clone_dtoh(&words).unwrap()
                        == pattern(width * 400, stamp(sequence, index))
                );
            }
            assert_error!(frame.plane::<f32>("ids"), Error::InvalidArgument { .. });
        }
        let mut slot = export.acquire(shape(3, 2), &compute.stream, PATIENCE).unwrap();
        assert_error!(slot.plane_mut::<u8>("color"), Error::InvalidArgument { .. });
        let huge = TensorLayout::new(Scalar::U8, &[1 << 18, 1 << 18]).unwrap();
        let huge = FrameLayout::new([("a", huge), ("b", huge)]).unwrap();
        drop(slot);
        assert_error!(
            export.acquire_planes(&huge, &compute.stream, PATIENCE),
            Error::TooLarge { .. }
        );
    });
}

#[test]
fn a_tensor_is_published_in_one_call() {
    without_gl(|Compute { stream, .. }| {
        let place = Place::new();
        let mut export: IpcExport = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import: IpcImport = join(&export, &place);
        let source = stream.clone_htod(&pattern(25, 1)).unwrap();
        let mut publish = |scalar, shape: &[usize]| {
            let layout = TensorLayout::new(scalar, shape).unwrap();
            export.publish_tensor(&source, &layout, stream, PATIENCE)
        };
        assert_error!(publish(Scalar::F32, &[3, 2, 4]), Error::InvalidArgument { .. });
        assert_error!(publish(Scalar::U32, &[26]), Error::InvalidArgument { .. });
        assert_eq!(publish(Scalar::U32, &[3, 2, 4]).unwrap(), 1);
        let frame = import.recv(stream, PATIENCE).unwrap();
        assert_eq!(frame.layout().planes()[0].layout().shape(), [3, 2, 4]);
        assert_eq!(
            stream.clone_dtoh(&frame.plane::<u32>("data").unwrap()).unwrap(),
            pattern(24, 1)
        );
    });
}

#[test]
fn a_whole_ring_of_the_longest_messages_waits_for_a_slow_reader() {
    without_gl(|compute| {
        let (place, word) = (Place::new(), TensorLayout::new(Scalar::U32, &[1; 8]).unwrap());
        let layout = FrameLayout::new((0..16).map(|name| (format!("{name:064}"), word))).unwrap();
        let mut export: IpcExport = IpcExport::new(&cuda(), &*place, every(32)).unwrap();
        let mut import = join(&export, &place);
        for stamp in 0..32 {
            let mut slot = export.acquire_planes(&layout, &compute.stream, PATIENCE).unwrap();
            slot.set_metadata(&[stamp; MAX_METADATA]).and_then(|()| slot.publish()).unwrap();
        }
        drop(export);
        for stamp in 0..32 {
            let frame = import.recv(&compute.stream, PATIENCE).unwrap();
            assert_eq!((frame.layout(), frame.metadata()), (&layout, &[stamp; MAX_METADATA][..]));
        }
    });
}

#[test]
fn a_typed_reader_gets_the_first_plane_or_is_told_why_not() {
    without_gl(|compute| {
        let (places, layout) = ([Place::new(), Place::new()], camera(5, 3, RowOrder::TopFirst));
        let mut typed = IpcExport::<[u8; 4]>::new(&cuda(), &*places[0], every(2)).unwrap();
        let mut untyped: IpcExport = IpcExport::new(&cuda(), &*places[1], every(2)).unwrap();
        let imports = [join(&typed, &places[0]), try_join(&untyped, &places[1]).unwrap()];
        let mut floats: IpcImport<f32> = try_join(&untyped, &places[1]).unwrap();
        send(compute, &mut typed, &layout, b"pose");
        send(compute, &mut untyped, &layout, b"pose");
        for mut import in imports {
            let frame = import.recv(&compute.stream, PATIENCE).unwrap();
            let pixels = compute.stream.clone_dtoh(&frame).unwrap();
            assert_eq!(
                pixels.as_flattened(),
                bytemuck::cast_slice::<_, u8>(&pattern(15, stamp(1, 0)))
            );
            assert_eq!((frame.shape(), frame.metadata()), (shape(5, 3), &b"pose"[..]));
        }
        let text = assert_error!(
            floats.recv(&compute.stream, PATIENCE),
            Error::Ipc(IpcError::WrongElement { .. })
        );
        assert!(text.contains("u8 [3, 5, 4], not f32"), "{text}");

        let depth = FrameLayout::new([("depth", *layout.planes()[1].layout())]).unwrap();
        assert_error!(
            typed.acquire_planes(&depth, &compute.stream, PATIENCE),
            Error::InvalidArgument { .. }
        );
        for _ in 0..3 {
            untyped.acquire_planes(&depth, &compute.stream, PATIENCE).unwrap().publish().unwrap();
            assert_eq!(floats.recv(&compute.stream, PATIENCE).unwrap().len(), 15);
        }
    });
}

/// What a reader of `U`s, and one with no type, make of a 3×2 frame of `T`s.
fn described<T: Element, U: Element>(
    compute: &Compute,
    shape: cuda_gl_interop::ipc::FrameShape,
) -> String {
    let place = Place::new();
    let mut export = IpcExport::<T>::new(&cuda(), &*place, every(2)).unwrap();
    let (mut typed, mut untyped) = (
        try_join::<T, U>(&export, &place).unwrap(),
        try_join::<T, Planes>(&export, &place).unwrap(),
    );
    export.acquire(shape, &compute.stream, PATIENCE).unwrap().publish().unwrap();
    let frames = (
        typed.recv(&compute.stream, PATIENCE).unwrap(),
        untyped.recv(&compute.stream, PATIENCE).unwrap(),
    );
    assert_eq!((frames.0.len(), frames.0.shape(), frames.1.shape()), (6, shape, shape));
    assert_eq!(frames.1.plane::<U>(FrameLayout::UNNAMED).unwrap().len(), 6);
    frames.1.layout().planes()[0].to_string()
}

#[test]
fn types_that_differ_in_name_only_are_read_as_each_other() {
    without_gl(|compute| {
        let plain = shape(3, 2);
        assert_eq!(described::<[f32; 4], Vec4>(compute, plain), "f32 [2, 3, 4]");
        assert_eq!(described::<Vec4, [f32; 4]>(compute, plain), "u8 [2, 3, 16]");
        assert_eq!(described::<u32, u32>(compute, plain), "u32 [2, 3]");
        let halves = plain.with_format::<Rgba16F>();
        assert_eq!(described::<[u16; 4], [u16; 4]>(compute, halves), "f16 [2, 3, 4]");
        // Half floats that are packed into words stay words.
        assert_eq!(described::<[u32; 2], [u32; 2]>(compute, halves), "u32 [2, 3, 2]");
        assert_eq!(described::<[[u8; 4]; 2], u64>(compute, halves), "f16 [2, 3, 4]");
        #[cfg(feature = "half")]
        {
            assert_eq!(described::<half::f16, u16>(compute, plain), "f16 [2, 3]");
            assert_eq!(
                described::<[half::bf16; 2], [half::bf16; 2]>(compute, plain),
                "bf16 [2, 3, 2]"
            );
        }

        let mut created = IpcBuffer::<[f32; 4]>::create(&cuda(), 3).unwrap();
        assert_error!(
            IpcBuffer::<[u32; 4]>::open(&cuda(), created.ticket()),
            Error::Ipc(IpcError::WrongElement { .. })
        );
        assert_error!(
            IpcBuffer::<Planes>::open(&cuda(), created.ticket()),
            Error::Ipc(IpcError::WrongElement { .. })
        );
        let mut opened = IpcBuffer::<Vec4>::open(&cuda(), created.ticket()).unwrap();
        created.pass(PATIENCE).unwrap();
        assert_eq!(opened.turn(&compute.stream, PATIENCE).unwrap().len(), 3);
    });
}

#[test]
fn gl_exports_colour_depth_and_ids_of_one_rendering() {
    each_channel_route(|rig| {
        let (place, target, (width, height)) = (Place::new(), scene::create(rig.gl()), scene::SIZE);
        let mut export: GlExport = GlExport::new(rig, &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        for (stamp, order) in (1..=6).zip(
            [RowOrder::TopFirst, RowOrder::TopFirst, RowOrder::BottomFirst].into_iter().cycle(),
        ) {
            scene::draw(rig.gl(), stamp);
            let (layout, mut expected) =
                (camera(width, height, order), scene::expected(stamp, order));
            let mut slot = export.acquire_planes(&layout, PATIENCE).unwrap();
            capture_planes!(slot, target);
            if stamp == 4 {
                slot.write_plane("depth", &[0.5f32; 21]).unwrap();
                expected[1] = bytemuck::cast_slice(&[0.5f32; 21]).to_vec();
            }
            slot.set_metadata(&[stamp]).and_then(|()| slot.publish()).unwrap();
            assert!(export.flush(PATIENCE).unwrap());
            let frame = import.recv(&rig.stream, PATIENCE).unwrap();
            let read = |name| rig.stream.clone_dtoh(&frame.plane::<u8>(name).unwrap()).unwrap();
            assert_eq!((NAMES.map(read), frame.metadata()), (expected, &[stamp][..]));
        }
        unsafe { rig.gl().delete_framebuffer(target) };
    });
}

#[test]
fn kept_frames_stay_as_they_were_and_hold_no_writer_up() {
    without_gl(|compute| {
        for (options, limit) in [(ExportOptions::new(), 8), (every(4), 4)] {
            let place = Place::new();
            let mut export = IpcExport::new(&cuda(), &*place, options).unwrap();
            let (mut import, mut kept) = (join(&export, &place), Vec::new());
            for round in 0..3 * limit {
                if kept.len() == limit {
                    assert_error!(import.recv(&compute.stream, PATIENCE), Error::TooLarge { .. });
                    if limit == 8 {
                        (0..20).for_each(|_| _ = compute.send(&mut export, shape(9, 9)));
                    }
                    kept.remove(round % limit);
                }
                let sent = compute.send(&mut export, shape(round as u32 + 1, 9));
                assert!(export.flush(PATIENCE).unwrap());
                let frame = import.recv(&compute.stream, PATIENCE).unwrap();
                assert_eq!(frame.sequence(), sent);
                kept.push(frame.keep());
            }
            drop(import);
            assert_eq!(export.readers(), 1);
            let check = move || {
                for frame in kept {
                    let words = compute.stream.clone_dtoh(&frame).unwrap();
                    assert_eq!(words, pattern(frame.len(), frame.sequence() as u32));
                }
            };
            on_a_thread(check);
            eventually(|| (export.readers() == 0).then_some(()));
        }
    });
}

#[test]
fn a_frame_that_outlives_its_import_holds_only_its_own_slot() {
    without_gl(|compute| {
        for options in [every(3), ExportOptions::new()] {
            let place = Place::new();
            let mut export = IpcExport::new(&cuda(), &*place, options).unwrap();
            let mut import = join(&export, &place);
            compute.send(&mut export, shape(4, 4));
            let kept = import.recv(&compute.stream, PATIENCE).unwrap().keep();
            // These are never read.
            (0..2).for_each(|_| _ = compute.send(&mut export, shape(4, 4)));
            assert!(export.flush(PATIENCE).unwrap());
            drop(import);

            let mut import = join(&export, &place);
            for _ in 0..10 {
                drop(export.acquire(shape(4, 4), &compute.stream, 1000 * BRIEF).unwrap());
                let sent = compute.send(&mut export, shape(4, 4));
                assert!(export.flush(PATIENCE).unwrap());
                assert_eq!(compute.next(&mut import).unwrap(), sent);
            }
            assert_eq!(compute.stream.clone_dtoh(&kept).unwrap(), pattern(16, 1));
        }
    });
}

#[cfg(unix)]
#[test]
fn an_event_loop_sleeps_while_its_import_holds_all_that_it_can() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let mut kept = Vec::from([(); 2].map(|()| {
            compute.send(&mut export, shape(4, 4));
            import.recv(&compute.stream, PATIENCE).unwrap().keep()
        }));
        drop(export);
        assert_error!(import.try_recv(&compute.stream), Error::TooLarge { .. });
        assert!(!is_readable(&import, BRIEF));
        kept.pop();
        assert!(is_readable(&import, PATIENCE));
        assert_error!(import.recv(&compute.stream, PATIENCE), Error::Disconnected { .. });
    });
}

#[test]
fn readers_that_keep_all_they_can_never_take_the_writers_slots() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let (mut imports, mut kept) = (Vec::new(), Vec::new());
        for _ in 0..24 {
            let mut import = join(&export, &place);
            for _ in 0..8 {
                compute.send(&mut export, shape(2, 2));
                assert!(export.flush(PATIENCE).unwrap());
                kept.extend(import.try_recv(&compute.stream).unwrap().map(|frame| frame.keep()));
            }
            imports.push(import);
        }
        (0..10).for_each(|_| _ = compute.send(&mut export, shape(2, 2)));
        assert!((80..=126).contains(&kept.len()) && export.readers() == 24, "{}", kept.len());
        for frame in kept {
            assert_eq!(
                compute.stream.clone_dtoh(&frame).unwrap(),
                pattern(4, frame.sequence() as u32)
            );
        }
    });
}

#[cfg(unix)]
#[test]
fn a_serving_thread_lets_readers_in_while_the_exporter_makes_no_call() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        compute.send(&mut export, shape(4, 4));
        for _ in 0..40 {
            let mut import = IpcImport::connect(&cuda(), &*place, PATIENCE).unwrap();
            assert_eq!(compute.next(&mut import).unwrap(), 1);
        }
        // An event loop hears that readers have come and gone, and then sleeps again.
        assert!(is_readable(&export, PATIENCE));
        eventually(|| (export.readers() == 0).then_some(()));
        assert!(!is_readable(&export, BRIEF));
        drop(export);

        // The thread takes the releases that the writer waits for.
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut import = IpcImport::connect(&cuda(), &*place, PATIENCE).unwrap();
                assert!((1..=200).all(|sequence| compute.next(&mut import).unwrap() == sequence));
            });
            export.wait_for_readers(1, PATIENCE).unwrap();
            (0..200).for_each(|_| _ = compute.send(&mut export, shape(4, 4)));
        });
    });
}
