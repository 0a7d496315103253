//! Channels whose frames have named planes, and readers that keep frames.

use cuda_gl_interop::channel::{
    ChannelOptions, cuda_to_gl, cuda_to_gl_planes, gl_to_cuda, gl_to_cuda_planes,
};
use cuda_gl_interop::format::{R16, R16F, R16Ui, R32F, R32Ui, Rg32F, Rgba8};
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::{Attachment, Error, FrameLayout, Planes, RowOrder, Scalar, TensorLayout};

use crate::support::channel::every;
use crate::support::planes::{NAMES, camera, scene, stamp};
use crate::support::{PATIENCE, each_channel_route, eventually, gl, pattern};
use crate::{assert_error, capture_planes, fill, fill_planes};

#[test]
fn gl_gets_each_plane_of_one_frame_as_a_range_and_as_a_texture() {
    each_channel_route(|rig| {
        let layouts = [camera(33, 9, RowOrder::TopFirst), camera(5, 70, RowOrder::BottomFirst)];
        let (mut sender, mut receiver) =
            cuda_to_gl_planes::<()>(rig, &layouts[0], every(2)).unwrap();
        let (stream, kernels) = (rig.stream.clone(), rig.kernels.clone());
        let worker = std::thread::spawn(move || {
            for sequence in 1..=20 {
                let mut slot = sender.acquire(&stream, PATIENCE).unwrap();
                fill_planes!(kernels, stream, slot, sequence, 300);
                slot.publish(()).unwrap();
            }
            stream.synchronize().unwrap();
        });
        let (mut seen, mut textures) = (Vec::new(), Vec::new());
        for sequence in 1..=20 {
            if sequence == 8 {
                assert_error!(receiver.resize(5, 70), Error::InvalidArgument { .. });
                receiver.set_layout(&layouts[1]).unwrap();
            }
            eventually(|| {
                let mut frame = receiver.try_recv().unwrap()?;
                let ((width, height), whole) = (frame.size(), frame.read().unwrap());
                let expected = |index| pattern((width * height) as usize, stamp(sequence, index));
                for (index, plane) in frame.layout().planes().iter().enumerate() {
                    let (bytes, words) =
                        (frame.read_plane::<u8>(plane.name()).unwrap(), expected(index));
                    assert_eq!(bytes, bytemuck::cast_slice::<_, u8>(&words));
                    assert_eq!(bytes, bytemuck::cast_slice::<_, u8>(&whole[plane.range()]));
                }
                let ids = frame.plane_texture::<R32Ui>("ids").unwrap();
                textures.push([ids, frame.plane_texture::<Rgba8>("color").unwrap()]);
                let mut rows: Vec<_> =
                    expected(2).chunks(width as usize).map(<[u32]>::to_vec).collect();
                if frame.layout() == &layouts[0] {
                    rows.reverse();
                }
                assert_eq!(gl::read_words(rig.gl(), ids, width, height), rows.concat());
                seen.push(frame.layout().clone());
                Some(())
            });
        }
        worker.join().unwrap();
        assert_eq!([&seen[0], &seen[19]], layouts.each_ref());
        assert!(textures.iter().all(|pair| *pair == textures[0] && pair[0] != pair[1]));
    });
}

#[test]
fn a_worker_gets_colour_depth_and_ids_of_one_rendering() {
    each_channel_route(|rig| {
        let (target, (width, height)) = (scene::create(rig.gl()), scene::SIZE);
        for order in [RowOrder::TopFirst, RowOrder::BottomFirst] {
            let layout = camera(width, height, order);
            let (mut sender, mut receiver) =
                gl_to_cuda_planes::<u8>(rig, &layout, every(2)).unwrap();
            for stamp in 1..=6 {
                scene::draw(rig.gl(), stamp);
                let mut expected = scene::expected(stamp, order);
                eventually(|| {
                    let mut slot = sender.try_acquire().unwrap()?;
                    capture_planes!(slot, target);
                    if stamp == 3 {
                        let ids = pattern(width * height, 9);
                        slot.write_plane("ids", &ids).unwrap();
                        expected[2] = bytemuck::cast_slice(&ids).to_vec();
                    } else if stamp == 5 {
                        // GL's own view of the slot has the rows in order too.
                        let whole: Vec<u8> = bytemuck::cast_vec(slot.read().unwrap());
                        let planes = layout.planes().iter().map(|plane| &whole[plane.range()]);
                        assert!(planes.eq(expected.iter().map(Vec::as_slice)));
                    }
                    slot.publish(stamp).ok()
                });
                assert!(sender.flush(PATIENCE).unwrap());
                let frame = receiver.recv(&rig.stream, PATIENCE).unwrap();
                let read = |name| rig.stream.clone_dtoh(&frame.plane::<u8>(name).unwrap()).unwrap();
                assert_eq!(
                    (NAMES.map(read), frame.layout()),
                    (expected, &layout),
                    "{order:?} {stamp}"
                );
            }
        }
        unsafe { rig.gl().delete_framebuffer(target) };
    });
}

#[test]
fn a_plane_that_is_missing_or_of_another_type_is_an_error() {
    each_channel_route(|rig| {
        let depth = TensorLayout::new(Scalar::F32, &[2, 4]).unwrap();
        let layout = FrameLayout::new([
            ("count", TensorLayout::new(Scalar::U32, &[]).unwrap()),
            ("depth", depth),
        ])
        .unwrap();
        let (mut sender, mut receiver) = cuda_to_gl_planes::<()>(rig, &layout, every(2)).unwrap();
        let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        let text = assert_error!(slot.plane_mut::<f32>("dept"), Error::InvalidArgument { .. });
        assert!(text.contains(r#"["count", "depth"]"#), "{text}");
        let text = assert_error!(slot.plane_mut::<u32>("depth"), Error::InvalidArgument { .. });
        assert!(text.contains("f32 [2, 4]") && text.contains("u32"), "{text}");
        assert_error!(slot.planes_mut(["depth", "count", "depth"]), Error::InvalidArgument { .. });
        assert_eq!((slot.len(), slot.plane_mut::<[f32; 4]>("depth").unwrap().len()), (4, 2));
        slot.publish(()).unwrap();
        eventually(|| {
            let mut frame = receiver.try_recv().unwrap()?;
            assert_error!(frame.plane_texture::<Rgba8>("depth"), Error::InvalidArgument { .. });
            assert_error!(frame.plane_texture::<Rg32F>("depth"), Error::InvalidArgument { .. });
            assert_error!(frame.read_plane::<f64>("depth"), Error::InvalidArgument { .. });
            Some(())
        });

        let (mut sender, _receiver) = gl_to_cuda_planes::<()>(rig, &layout, every(2)).unwrap();
        let mut slot = sender.try_acquire().unwrap().unwrap();
        let text = assert_error!(
            slot.capture_plane::<R32F>("depth", Attachment::depth(None)),
            Error::InvalidArgument { .. }
        );
        assert!(text.contains("row order"), "{text}");
        assert_error!(slot.write_plane("depth", &[0f32; 9]), Error::InvalidArgument { .. });

        let (mut sender, _receiver) = cuda_to_gl::<Planes, ()>(rig, 5, 2, every(2)).unwrap();
        let slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        assert_eq!(slot.layout().plane(FrameLayout::UNNAMED).unwrap().layout().shape(), [2, 5]);
    });
}

#[test]
fn half_floats_are_not_taken_for_other_numbers_of_16_bits() {
    each_channel_route(|rig| {
        let picture =
            |scalar| TensorLayout::new(scalar, &[2, 2]).unwrap().with_row_order(RowOrder::TopFirst);
        let layout =
            FrameLayout::new([("f16", picture(Scalar::F16)), ("bf16", picture(Scalar::BF16))])
                .unwrap();
        let (mut sender, mut receiver) = cuda_to_gl_planes::<()>(rig, &layout, every(2)).unwrap();
        sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
        let mut frame = eventually(|| receiver.try_recv().unwrap().map(|frame| frame.keep()));
        assert_error!(frame.plane_texture::<R16F>("bf16"), Error::InvalidArgument { .. });
        assert_error!(frame.plane_texture::<R16>("f16"), Error::InvalidArgument { .. });
        frame.plane_texture::<R16F>("f16").and(frame.plane_texture::<R16Ui>("bf16")).unwrap();

        let (mut sender, _receiver) = gl_to_cuda_planes::<()>(rig, &layout, every(2)).unwrap();
        let mut slot = sender.try_acquire().unwrap().unwrap();
        let captured = slot.capture_plane::<R16F>("bf16", Attachment::color(None, 0));
        assert!(assert_error!(captured, Error::InvalidArgument { .. }).contains("bf16 [2, 2]"));
    });
}

#[test]
fn frames_that_gl_keeps_stay_as_they_were() {
    each_channel_route(|rig| {
        for (options, limit) in [(ChannelOptions::new().slots(5), 3), (every(3), 3)] {
            let (mut sender, mut receiver) = cuda_to_gl::<u32, u32>(rig, 4, 3, options).unwrap();
            let mut kept = std::collections::VecDeque::new();
            for stamp in 1..=12 {
                if kept.len() == limit {
                    assert_error!(receiver.latest(), Error::TooLarge { .. });
                    kept.pop_front();
                }
                eventually(|| {
                    assert!(receiver.latest().unwrap().is_none());
                    let mut slot = sender.try_acquire(&rig.stream).unwrap()?;
                    fill!(rig.kernels, rig.stream, slot, stamp);
                    slot.publish(stamp).ok()
                });
                kept.push_back(eventually(|| receiver.latest().unwrap().map(|frame| frame.keep())));
                if stamp == 6 {
                    receiver.resize(2, 2).unwrap();
                }
                let textures: Vec<_> =
                    kept.iter_mut().map(|frame| frame.texture::<R32Ui>().unwrap()).collect();
                for (frame, texture) in kept.iter().zip(textures) {
                    let ((width, height), expected) =
                        (frame.size(), pattern(frame.len(), *frame.value()));
                    assert_eq!(gl::read_words(rig.gl(), texture, width, height), expected);
                    assert_eq!(frame.read().unwrap(), expected);
                }
            }
            drop((sender, receiver));
            assert_eq!(kept[2].read().unwrap(), pattern(4, 12));
        }
    });
}

#[test]
fn frames_that_a_worker_keeps_stay_as_they_were() {
    each_channel_route(|rig| {
        let options = ChannelOptions::new().slots(5);
        let (mut sender, mut receiver) = gl_to_cuda::<u32, u32>(rig, 6, 1, options).unwrap();
        let mut kept = Vec::new();
        for stamp in 1..=30 {
            eventually(|| {
                let mut slot = sender.try_acquire().unwrap()?;
                slot.write(0, &pattern(6, stamp)).and_then(|()| slot.publish(stamp)).ok()
            });
            assert!(sender.flush(PATIENCE).unwrap());
            match stamp {
                1 | 5 | 9 => kept.push(receiver.recv(&rig.stream, PATIENCE).unwrap().keep()),
                10..30 => {
                    drop(assert_error!(receiver.try_recv(&rig.stream), Error::TooLarge { .. }))
                }
                _ => {}
            }
        }
        let first = kept.remove(0);
        let stream = rig.stream.clone();
        let on_another_thread = std::thread::spawn(move || stream.clone_dtoh(&first).unwrap());
        assert_eq!(on_another_thread.join().unwrap(), pattern(6, 1));
        kept.push(receiver.recv(&rig.stream, PATIENCE).unwrap().keep());
        drop((sender, receiver));
        for (frame, stamp) in kept.iter().zip([5, 9, 30]) {
            assert_eq!(
                (rig.stream.clone_dtoh(frame).unwrap(), *frame.value()),
                (pattern(6, stamp), stamp)
            );
        }
    });
}
