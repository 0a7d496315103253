//! A frame holds what was written to it, by the one rule for values, and nothing else.

use cuda_gl_interop::channel::{self, Policy};
use cuda_gl_interop::format::{R8, R32Ui, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::{IpcExport, IpcImport};
use cuda_gl_interop::{
    Attachment, Error, FrameLayout, ImageShape, ImageTarget, PictureLayout, RegisterFlags,
    RowOrder, Scalar, TensorLayout,
};

use super::transports::{Filling, each_transport};
use crate::assert_error;
use crate::support::channel::every;
use crate::support::ipc::{self, Place, shape};
use crate::support::{PATIENCE, cuda, each_channel_route, eventually, gl, is_gles};

fn picture(scalar: Scalar, shape: &[usize]) -> TensorLayout {
    TensorLayout::new(scalar, shape).unwrap().with_row_order(RowOrder::TopFirst)
}

fn two_planes() -> FrameLayout {
    let bytes = TensorLayout::new(Scalar::U8, &[3]).unwrap();
    FrameLayout::new([("a", bytes), ("b", bytes)]).unwrap()
}

/// Only the first four frames have a `b`, so every slot has held one.
fn b_of(step: u8) -> Option<[u8; 3]> {
    (step <= 4).then_some([step + 100; 3])
}

fn expected(step: u8) -> [Vec<u8>; 2] {
    [vec![step; 3], b_of(step).unwrap_or_default().to_vec()]
}

#[test]
fn a_plane_that_gl_does_not_write_is_zeros() {
    each_transport(&two_planes(), Policy::Every, |_, mut writer, mut reader| {
        for step in 1..=9 {
            let a = [step; 3];
            let b = b_of(step);
            let mut planes = vec![("a", Filling::Host(&a))];
            planes.extend(b.as_ref().map(|b| ("b", Filling::Host(b))));
            writer.publish(&planes).unwrap();
            assert_eq!(reader.recv(["a", "b"]), expected(step));
        }
    });
}

#[test]
fn a_plane_that_cuda_does_not_take_is_zeros() {
    macro_rules! write_step {
        ($stream:expr, $slot:ident, $step:expr) => {
            $stream.memcpy_htod(&[$step; 3], &mut $slot.plane_mut::<u8>("a").unwrap()).unwrap();
            if let Some(b) = b_of($step) {
                $stream.memcpy_htod(&b, &mut $slot.plane_mut::<u8>("b").unwrap()).unwrap();
            }
        };
    }
    each_channel_route(|rig| {
        let stream = &rig.stream;
        let layout = two_planes();
        let (mut sender, mut receiver) =
            channel::cuda_to_gl_planes(rig, &layout, every(3)).unwrap();
        let place = Place::new();
        let mut export: IpcExport = IpcExport::new(&cuda(), &*place, ipc::every(3)).unwrap();
        let mut import: IpcImport = IpcImport::new(&cuda(), &*place).unwrap();
        for step in 1..=9u8 {
            eventually(|| {
                assert!(receiver.try_recv().unwrap().is_none());
                let mut slot = sender.try_acquire(stream).unwrap()?;
                write_step!(stream, slot, step);
                Some(slot.publish(()).unwrap())
            });
            let frame = eventually(|| receiver.try_recv().unwrap().map(|frame| frame.keep()));
            assert_eq!(
                ["a", "b"].map(|name| frame.read_plane::<u8>(name).unwrap()),
                expected(step)
            );

            let mut slot = export.acquire_planes(&layout, stream, PATIENCE).unwrap();
            write_step!(stream, slot, step);
            slot.publish().unwrap();
            let frame = import.recv(stream, PATIENCE).unwrap();
            let read = |name| stream.clone_dtoh(&frame.plane::<u8>(name).unwrap()).unwrap();
            assert_eq!(["a", "b"].map(read), expected(step));
        }
    });
}

#[test]
fn an_image_that_nobody_wrote_is_refused() {
    each_channel_route(|rig| {
        let shape = ImageShape::texture_2d(2, 2);
        let (mut sender, _receiver) =
            channel::cuda_to_gl_images::<R8, ()>(rig, shape, every(2)).unwrap();
        let slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        assert_error!(slot.publish(()), Error::InvalidArgument { .. });
        let (mut sender, _receiver) =
            channel::gl_to_cuda_images::<R8, ()>(rig, shape, every(2)).unwrap();
        assert_error!(sender.acquire(PATIENCE).unwrap().publish(()), Error::InvalidArgument { .. });
    });
}

#[test]
fn a_layer_that_is_not_captured_is_zeros() {
    each_channel_route(|rig| unsafe {
        let scene = gl::framebuffer(rig.gl(), &[(glow::COLOR_ATTACHMENT0, glow::R32UI)], 0, 1, 1);
        let shape = ImageShape::array_2d(1, 1, 3);
        let (mut sender, mut receiver) =
            channel::gl_to_cuda_images::<R32Ui, ()>(rig, shape, every(2)).unwrap();
        let mut layers = rig.stream.alloc_zeros::<u32>(3).unwrap();
        for step in 1..=6 {
            rig.gl().clear_buffer_u32_slice(glow::COLOR, 0, &[step; 4]);
            let mut slot = sender.acquire(PATIENCE).unwrap();
            slot.capture_layer(Attachment::color(scene, 0), step % 3).unwrap();
            slot.publish(()).unwrap();
            let frame = receiver.recv(&rig.stream, PATIENCE).unwrap();
            frame.image().unwrap().copy_to(&mut layers, RowOrder::BottomFirst).unwrap();
            let expected = [0, 1, 2].map(|layer| if layer == step % 3 { step } else { 0 });
            assert_eq!(rig.stream.clone_dtoh(&layers).unwrap(), expected);
        }
        rig.gl().delete_framebuffer(scene);
    });
}

#[test]
fn a_plane_gets_an_attachments_integers_or_refuses_them() {
    let planes = [Scalar::U8, Scalar::U16, Scalar::I16, Scalar::I32, Scalar::F32];
    let planes = planes.map(|scalar| (scalar.to_string(), picture(scalar, &[2, 2])));
    let layout = FrameLayout::new(planes).unwrap();
    each_transport(&layout, Policy::Every, |rig, mut writer, mut reader| unsafe {
        let attachments = [
            (glow::COLOR_ATTACHMENT0, glow::R16UI),
            (glow::DEPTH_STENCIL_ATTACHMENT, glow::DEPTH24_STENCIL8),
        ];
        let scene = gl::framebuffer(rig.gl(), &attachments, 0, 2, 2);
        rig.gl().clear_buffer_u32_slice(glow::COLOR, 0, &[40_000; 4]);
        rig.gl().clear_buffer_depth_stencil(glow::DEPTH_STENCIL, 0, 1.0, 7);
        let ids = Filling::Attachment(Attachment::color(scene, 0));
        for too_narrow in ["u8", "i16", "f32"] {
            let text =
                assert_error!(writer.publish(&[(too_narrow, ids)]), Error::InvalidArgument { .. });
            assert!(text.contains("cannot hold the values of r16ui"), "{text}");
        }
        writer.publish(&[("u16", ids)]).unwrap();
        assert_eq!(reader.recv(["u16"]), [40_000u16.to_ne_bytes().repeat(4)]);
        // GLES reads neither stencil, nor one channel in another width.
        if !is_gles() {
            let stencil = Filling::Attachment(Attachment::stencil(scene));
            writer.publish(&[("u8", stencil), ("i32", ids)]).unwrap();
            assert_eq!(reader.recv(["u8", "i32"]), [vec![7; 4], 40_000i32.to_ne_bytes().repeat(4)]);
        }
        rig.gl().delete_framebuffer(scene);
    });
}

#[test]
fn a_frame_of_another_size_does_not_go_into_an_image() {
    each_channel_route(|rig| {
        let stream = &rig.stream;
        let square = ImageShape::texture_2d(4, 4);
        let mut image = rig.create_image::<R32Ui>(square, RegisterFlags::NONE).unwrap();
        let place = Place::new();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, ipc::every(2)).unwrap();
        let mut import = IpcImport::<u32>::new(&cuda(), &*place).unwrap();
        // A single row is only a length.
        for (width, height, fits) in [(6, 4, false), (2, 8, false), (4, 4, true), (16, 1, true)] {
            let (mut sender, mut receiver) =
                channel::gl_to_cuda::<u32, ()>(rig, width, height, every(2)).unwrap();
            sender.acquire(PATIENCE).unwrap().publish(()).unwrap();
            export.acquire(shape(width, height), stream, PATIENCE).unwrap().publish().unwrap();
            let from_thread = receiver.recv(stream, PATIENCE).unwrap();
            let from_process = import.recv(stream, PATIENCE).unwrap();
            let mapped = image.map(stream).unwrap();
            assert_eq!(mapped.copy_from(&from_thread, RowOrder::TopFirst).is_ok(), fits);
            assert_eq!(mapped.copy_from(&from_process, RowOrder::TopFirst).is_ok(), fits);
            let picture = PictureLayout::new(R32Ui, width, height, RowOrder::TopFirst);
            assert_eq!(from_process.picture(), (height > 1).then_some(picture));
        }
    });
}

#[test]
fn a_planes_texture_has_the_rows_of_an_image_that_was_written() {
    each_channel_route(|rig| {
        let pixels: Vec<[u8; 4]> = (0..15).map(|index| [index, 2, 3, 4]).collect();
        let mut image =
            rig.create_image::<Rgba8>(ImageShape::texture_2d(3, 5), RegisterFlags::NONE).unwrap();
        for order in [RowOrder::TopFirst, RowOrder::BottomFirst] {
            let plane = picture(Scalar::U8, &[5, 3, 4]).with_row_order(order);
            let layout = FrameLayout::new([("before", plane), ("picture", plane)]).unwrap();
            let (mut sender, mut receiver) =
                channel::cuda_to_gl_planes(rig, &layout, every(2)).unwrap();
            let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
            rig.stream.memcpy_htod(&pixels, &mut slot.plane_mut("picture").unwrap()).unwrap();
            slot.publish(()).unwrap();
            let mut frame = eventually(|| receiver.try_recv().unwrap().map(|frame| frame.keep()));
            let texture = frame.plane_texture_as("picture", None, RowOrder::BottomFirst).unwrap();
            let flags = RegisterFlags::READ_ONLY;
            let uploaded =
                unsafe { rig.adopt_image::<Rgba8>(texture, ImageTarget::Texture2d, flags) }
                    .unwrap();
            image.write(0, 0, &pixels, order).unwrap();
            assert_eq!(
                uploaded.read(0, 0, RowOrder::BottomFirst).unwrap(),
                image.read(0, 0, RowOrder::BottomFirst).unwrap()
            );
        }
    });
}
