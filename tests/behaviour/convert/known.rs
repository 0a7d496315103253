//! Memory is checked against what it knows of itself: its element type, length and picture.

use cuda_gl_interop::Scalar::{Bool, F16, F32, U8};
use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl_planes};
use cuda_gl_interop::convert::{Axes, Conversion, Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::format::{R32Ui, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    Attachment, Error, FrameLayout, ImageShape, PixelFormat, RegisterFlags, TensorLayout,
};

use super::{BOTTOM, TOP};
use crate::assert_error;
use crate::support::{PATIENCE, Rig, cuda, each_channel_route, each_route, gl};

const RED: [u8; 4] = [255, 0, 0, 255];
const BLUE: [u8; 4] = [0, 0, 255, 255];

/// 6×4 pixels of red, whose bottom row is blue.
fn scene(rig: &Rig) -> Attachment {
    let gl = rig.gl();
    let framebuffer = gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 6, 4);
    unsafe {
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &[1.0, 0.0, 0.0, 1.0]);
        gl.enable(glow::SCISSOR_TEST);
        gl.scissor(0, 0, 6, 1);
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &[0.0, 0.0, 1.0, 1.0]);
        gl.disable(glow::SCISSOR_TEST);
    }
    Attachment::color(framebuffer, 0)
}

fn top_first() -> Vec<[u8; 4]> {
    [[RED; 6], [RED; 6], [RED; 6], [BLUE; 6]].concat()
}

#[test]
fn a_slice_holds_the_layouts_scalar_or_its_bits() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let stream = &rig.stream;
        let pixel = stream.clone_htod(&[RED]).unwrap();
        let source = (&pixel, Rgba8, (1, 1), TOP);
        let plain = Conversion::default();
        let layout = |scalar| TensorLayout::new(scalar, &[1, 1, 4]).unwrap();
        let mut floats = stream.alloc_zeros::<f32>(4).unwrap();
        let mut bits = stream.alloc_zeros::<u16>(4).unwrap();
        let mut word = stream.alloc_zeros::<u32>(1).unwrap();

        let halves = converter.to_tensor(source, &mut floats, &layout(F16), &plain, stream);
        let text = assert_error!(halves, Error::InvalidArgument { argument: "target", .. });
        assert!(text.contains("f32") && text.contains("f16"), "{text}");
        let mask = converter.to_tensor(source, &mut word, &layout(Bool), &plain, stream);
        assert_error!(mask, Error::InvalidArgument { argument: "target", .. });
        let nv12 = Layout::new(Encoding::Nv12(Matrix::Bt709, Range::Full), 1, 1, TOP);
        let video = converter.from_rgba(source, &mut floats, &nv12, stream);
        assert_error!(video, Error::InvalidArgument { argument: "target", .. });
        assert_eq!(stream.clone_dtoh(&floats).unwrap(), [0.0; 4]);

        converter.to_tensor(source, &mut floats, &layout(F32), &plain, stream).unwrap();
        converter.to_tensor(source, &mut bits, &layout(F16), &plain, stream).unwrap();
        converter.to_tensor(source, &mut word, &layout(U8), &plain, stream).unwrap();
        assert_eq!(stream.clone_dtoh(&floats).unwrap(), [1.0, 0.0, 0.0, 1.0]);
        assert_eq!(stream.clone_dtoh(&bits).unwrap(), [0x3c00, 0, 0, 0x3c00]);
        assert_eq!(stream.clone_dtoh(&word).unwrap(), [u32::from_ne_bytes(RED)]);
    });
}

#[test]
fn a_copy_refuses_memory_of_another_size_or_row_order() {
    each_route(|rig| {
        let stream = &rig.stream;
        let mut capture = rig.create_capture::<Rgba8>(6, 4).unwrap();
        let captured = capture.map(scene(rig), TOP, stream).unwrap();
        let image = |width, height| {
            rig.create_image::<Rgba8>(ImageShape::texture_2d(width, height), RegisterFlags::NONE)
                .unwrap()
        };
        for (width, height, order) in [(4, 4, TOP), (4, 6, TOP), (6, 4, BOTTOM)] {
            let mut image = image(width, height);
            let copied = image.map(stream).unwrap().copy_from(&captured, order);
            assert_error!(copied, Error::InvalidArgument { argument: "source", .. });
            assert!(image.read(0, 0, TOP).unwrap().iter().all(|pixel| *pixel == [0; 4]));
        }

        let mut small = image(4, 4);
        let mapped = small.map(stream).unwrap();
        let mut plain = stream.alloc_zeros::<[u8; 4]>(24).unwrap();
        assert_error!(
            mapped.copy_from(&plain, TOP),
            Error::InvalidArgument { argument: "source", .. }
        );
        assert_error!(
            mapped.copy_to(&mut plain, TOP),
            Error::InvalidArgument { argument: "target", .. }
        );
        let sheared = mapped.copy_region_from(mapped.region(), &captured, 16, TOP);
        assert_error!(sheared, Error::InvalidArgument { argument: "source", .. });
        mapped.copy_region_from(mapped.region(), &captured, 24, TOP).unwrap();
        drop(mapped);
        assert_eq!(
            small.read(0, 0, TOP).unwrap(),
            [[RED; 4], [RED; 4], [RED; 4], [BLUE; 4]].concat()
        );

        let mut same = image(6, 4);
        same.map(stream).unwrap().copy_from(&captured, TOP).unwrap();
        assert_eq!(same.read(0, 0, TOP).unwrap(), top_first());
    });
}

#[test]
fn a_description_that_a_capture_knows_to_be_wrong_is_refused() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let stream = &rig.stream;
        let mut capture = rig.create_capture::<Rgba8>(6, 4).unwrap();
        let captured = capture.map(scene(rig), BOTTOM, stream).unwrap();
        let bytes = captured.view().cast::<u8>().unwrap();
        let mut tensor = stream.alloc_zeros::<[u8; 4]>(24).unwrap();
        let mut convert = |format: PixelFormat, (width, height): (u32, u32), order| {
            let layout = TensorLayout::new(U8, &[height as usize, width as usize, 4]).unwrap();
            let source = (&bytes, format, (width, height), order);
            converter.to_tensor(source, &mut tensor, &layout, &Conversion::new(Axes::Hwc), stream)
        };
        for (format, size, order) in [
            (PixelFormat::RGBA8, (4, 6), BOTTOM),
            (PixelFormat::RGBA8, (6, 4), TOP),
            (PixelFormat::from(R32Ui), (6, 4), BOTTOM),
        ] {
            assert_error!(
                convert(format, size, order),
                Error::InvalidArgument { argument: "pixels", .. }
            );
        }
        convert(PixelFormat::RGBA8, (6, 4), BOTTOM).unwrap();
        assert_eq!(stream.clone_dtoh(&tensor).unwrap(), top_first());
    });
}

#[test]
fn a_capture_taken_as_a_tensor_has_its_own_rows() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let stream = &rig.stream;
        let mut capture = rig.create_capture::<Rgba8>(6, 4).unwrap();
        let captured = capture.map(scene(rig), BOTTOM, stream).unwrap();
        let mut pixels = stream.alloc_zeros::<[u8; 4]>(24).unwrap();
        let mut convert = |layout: TensorLayout| {
            let size = (layout.shape()[1] as u32, layout.shape()[0] as u32);
            let target = (&mut pixels, Rgba8, size, TOP);
            converter.from_tensor(&captured, &layout, target, &Conversion::new(Axes::Hwc), stream)
        };
        let layout = TensorLayout::new(U8, &[4, 6, 4]).unwrap();
        for wrong in [layout.with_row_order(TOP), TensorLayout::new(U8, &[6, 4, 4]).unwrap()] {
            assert_error!(convert(wrong), Error::InvalidArgument { argument: "source", .. });
        }
        convert(layout).unwrap();
        assert_eq!(stream.clone_dtoh(&pixels).unwrap(), top_first());
    });
}

#[test]
fn a_tensor_goes_into_one_field_of_a_struct_that_derives_pod() {
    use cuda_gl_interop::bytemuck::{Pod, Zeroable};

    #[derive(Debug, PartialEq, Clone, Copy, Pod, Zeroable)]
    #[bytemuck(crate = "cuda_gl_interop::bytemuck")]
    #[repr(C)]
    struct Vertex {
        position: [f32; 2],
        color: [f32; 3],
    }

    each_route(|rig| {
        let stream = &rig.stream;
        let vertex = |color| Vertex { position: [7.0, 8.0], color };
        let mut vertices =
            rig.create_buffer_from(&[vertex([0.5; 3]); 2], RegisterFlags::NONE).unwrap();
        let pixels = stream.clone_htod(&[RED, BLUE]).unwrap();
        let colors = TensorLayout::strided(F32, &[1, 2, 3], &[0, 5, 1]).unwrap();
        let mut mapped = vertices.map(stream).unwrap();
        let mut floats = mapped.view_mut().cast::<f32>().unwrap();
        let converter = Converter::new(&cuda()).unwrap();
        let source = (&pixels, Rgba8, (2, 1), TOP);
        let mut target = floats.slice_mut(2..).unwrap();
        converter
            .to_tensor(source, &mut target, &colors, &Conversion::new(Axes::Hwc), stream)
            .unwrap();
        drop(mapped);
        assert_eq!(vertices.read().unwrap(), [vertex([1.0, 0.0, 0.0]), vertex([0.0, 0.0, 1.0])]);
    });
}

#[test]
fn a_capture_is_a_picture_by_itself() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let stream = &rig.stream;
        let plain = Conversion::default();
        let layout = TensorLayout::new(U8, &[4, 6, 4]).unwrap();
        let i444 = Layout::new(Encoding::I444(Matrix::Bt601, Range::Full), 6, 4, TOP);
        let mut capture = rig.create_capture::<Rgba8>(6, 4).unwrap();
        for order in [TOP, BOTTOM] {
            let captured = capture.map(scene(rig), order, stream).unwrap();
            let mut tensor = stream.alloc_zeros::<[u8; 4]>(24).unwrap();
            converter.to_tensor(&captured, &mut tensor, &layout, &plain, stream).unwrap();
            assert_eq!(stream.clone_dtoh(&tensor).unwrap(), top_first());

            let mut video = stream.alloc_zeros::<u8>(72).unwrap();
            converter.from_rgba(&captured.view(), &mut video, &i444, stream).unwrap();
            assert_eq!(
                stream.clone_dtoh(&video).unwrap()[..24],
                [[76; 6], [76; 6], [76; 6], [29; 6]].concat()
            );

            let part = captured.slice(..12).unwrap();
            let unknown = converter.to_tensor(&part, &mut tensor, &layout, &plain, stream);
            assert_error!(unknown, Error::InvalidArgument { argument: "pixels", .. });
        }
    });
}

#[test]
fn a_plane_is_a_picture_by_itself() {
    each_channel_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let stream = &rig.stream;
        let plain = Conversion::default();
        let column = |scalar| TensorLayout::new(scalar, &[3, 1]).unwrap();
        let planes = [("mask", column(Bool).with_row_order(BOTTOM)), ("unsaid", column(F32))];
        let planes = FrameLayout::new(planes).unwrap();
        let (mut sender, _receiver) =
            cuda_to_gl_planes::<()>(rig, &planes, ChannelOptions::new()).unwrap();
        let mut slot = sender.acquire(stream, PATIENCE).unwrap();
        let mut values = stream.clone_htod(&[0.25f32, -3.0, 0.0]).unwrap();

        let mut unsaid = slot.plane_mut::<f32>("unsaid").unwrap();
        let top_first = column(F32).with_row_order(TOP);
        let guessed = converter.from_tensor(&values, &top_first, &mut unsaid, &plain, stream);
        assert_error!(guessed, Error::InvalidArgument { argument: "pixels", .. });
        converter.from_tensor(&values, &column(F32), &mut unsaid, &plain, stream).unwrap();
        assert_eq!(stream.clone_dtoh(&unsaid).unwrap(), [0.25, -3.0, 0.0]);

        let mut mask = slot.plane_mut::<u8>("mask").unwrap();
        converter.from_tensor(&values, &column(F32), &mut mask, &plain, stream).unwrap();
        assert_eq!(stream.clone_dtoh(&mask).unwrap(), [0, 1, 1]);
        converter.to_tensor(&mask, &mut values, &column(F32), &plain, stream).unwrap();
        assert_eq!(stream.clone_dtoh(&values).unwrap(), [1.0, 1.0, 0.0]);
    });
}
