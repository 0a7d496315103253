//! The sweep of failures, over cube maps, conversions, bound objects and images that are kept.

use cuda_gl_interop::channel::{cuda_to_gl_images, gl_to_cuda_images};
use cuda_gl_interop::convert::{Axes, Conversion, Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    Attachment, ImageShape, RegisterFlags as Flags, RowOrder, Sampling, Scalar, TargetParts,
    TensorLayout,
};

use crate::support::{PATIENCE, cuda, eventually};
use crate::sweep::{clear, column, download, every, fill, persist, sweep, unharmed, upload};

const TOP: RowOrder = RowOrder::TopFirst;

fn faces(stamp: f32) -> [f32; 6] {
    [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|face| stamp + face)
}

#[test]
fn a_shared_cube_map() {
    sweep(|rig| {
        let mut cube = persist(|| rig.create_shared_image::<R32F>(ImageShape::cube_map(1)));
        for stamp in [10.0, 20.0] {
            persist(|| fill(rig, &cube.for_cuda(&rig.stream)?, &faces(stamp)));
            persist(|| cube.write(0, 5, &[0.5], TOP));
            let _either_way = cube.for_cuda(&rig.stream).map(drop);
            assert_eq!(persist(|| cube.for_gl()?.read(0, 4, TOP)), [stamp + 4.0]);
            let seen = persist(|| {
                let view = cube.for_cuda(&rig.stream)?;
                view.texture(Sampling::default())?;
                download(rig, &view)
            });
            assert_eq!(seen[4..], [stamp + 4.0, 0.5]);
        }
    });
}

#[test]
fn all_faces_of_a_registered_cube_map_alone_and_in_a_batch() {
    sweep(|rig| {
        let mut cube = persist(|| rig.create_image::<R32F>(ImageShape::cube_map(1), Flags::NONE));
        let mut rows = persist(|| rig.create_buffer_from(&faces(20.0), Flags::NONE));
        persist(|| fill(rig, &cube.map(&rig.stream)?.level(0)?, &faces(10.0)));
        assert_eq!(persist(|| cube.read(0, 5, TOP)), [15.0]);
        persist(|| {
            let mut batch = rig.map_all((&mut cube, &mut rows), &rig.stream)?;
            let (cube, rows) = batch.views();
            cube.level(0)?.copy_from(&rows, TOP)
        });
        assert_eq!(persist(|| download(rig, &cube.map_read(&rig.stream)?.level(0)?)), faces(20.0));
    });
}

#[test]
fn a_cube_map_target_with_all_parts() {
    sweep(|rig| {
        let shape = ImageShape::cube_map(1);
        let mut target = persist(|| rig.create_render_target::<R32F>(shape, TargetParts::all()));
        for stamp in [0.25, 0.5] {
            let framebuffer = persist(|| target.layered_framebuffer());
            unsafe { rig.gl().bind_framebuffer(glow::FRAMEBUFFER, Some(framebuffer)) };
            clear(rig, stamp);
            let seen = persist(|| {
                let views = target.for_cuda(&rig.stream)?;
                Ok([download(rig, &views.color)?, download(rig, &views.depth.unwrap())?])
            });
            assert_eq!(seen, [[stamp; 6]; 2]);
        }
    });
}

#[test]
fn tensors_go_through_an_image_on_another_stream() {
    sweep(|rig| {
        let other = unharmed(|| cuda().new_stream().unwrap());
        let (converter, conversion) =
            (persist(|| Converter::new(&cuda())), Conversion::new(Axes::Nchw));
        let layout = TensorLayout::new(Scalar::F32, &[2, 1, 2, 1]).unwrap();
        let mut image = persist(|| rig.create_shared_image::<R32F>(ImageShape::array_2d(1, 2, 2)));
        let mut tensor = persist(|| rig.create_shared_buffer::<f32>(4));
        for stamp in [1.0, 2.0] {
            persist(|| tensor.write(0, &[stamp, 3.0, 4.0, 5.0]));
            persist(|| {
                let (source, view) = (tensor.for_cuda(&rig.stream)?, image.for_cuda(&rig.stream)?);
                converter.from_tensor(&source, &layout, &view, &conversion, &other)
            });
            assert_eq!(persist(|| image.for_gl()?.read(0, 0, TOP)), [stamp, 3.0]);
            persist(|| image.write(0, 1, &[6.0, stamp], TOP));
            persist(|| {
                let (mut target, view) = (tensor.for_cuda(&other)?, image.for_cuda(&other)?);
                converter.to_tensor(&view, &mut target, &layout, &conversion, &rig.stream)
            });
            assert_eq!(persist(|| tensor.for_gl()?.read()), [stamp, 3.0, 6.0, stamp]);
        }
    });
}

#[test]
fn three_planes_go_through_two_images() {
    sweep(|rig| {
        let converter = persist(|| Converter::new(&cuda()));
        let layout = Layout::new(Encoding::I420(Matrix::Bt709, Range::Full), 2, 2, TOP);
        let [mut first, mut second] = [(); 2]
            .map(|()| persist(|| rig.create_shared_image::<Rgba8>(ImageShape::texture_2d(2, 2))));
        let mut planes = [4, 1, 1].map(|len| persist(|| rig.create_shared_buffer::<u8>(len)));
        for (plane, value) in planes.iter_mut().zip([77, 128, 128]) {
            persist(|| upload(rig, &mut plane.for_cuda(&rig.stream)?, value));
        }
        let ([y, cb, cr], stream) = (&mut planes, &rig.stream);
        persist(|| {
            let lent = [&y.for_cuda(stream)?, &cb.for_cuda(stream)?, &cr.for_cuda(stream)?];
            let view = first.for_cuda(stream)?;
            converter.three_planes_to_rgba(lent, &layout, &view, stream)?;
            unsafe { second.for_cuda(stream)?.copy_from_array(view.raw_array()?) }
        });
        persist(|| y.write(0, &[0; 4]));
        persist(|| {
            let lent =
                [&mut y.for_cuda(stream)?, &mut cb.for_cuda(stream)?, &mut cr.for_cuda(stream)?];
            converter.three_planes_from_rgba(&second.for_cuda(stream)?, lent, &layout, stream)
        });
        assert_eq!(persist(|| y.for_gl()?.read()), [77; 4]);
    });
}

#[test]
fn what_a_wrapper_has_bound_stays_bound() {
    sweep(|rig| unsafe {
        let (gl, builder) = (rig.gl(), rig.builder.clone().allow_bound(true));
        let interop = persist(|| builder.clone().build_on(&rig.context));
        let mut image =
            persist(|| interop.create_shared_image::<R32F>(ImageShape::texture_2d(1, 1)));
        let mut buffer = persist(|| interop.create_buffer_from(&[7f32], Flags::NONE));
        let names = [persist(|| Ok(image.for_gl()?.gl_name())), buffer.gl_name()];
        gl.bind_texture(glow::TEXTURE_2D, Some(persist(|| Ok(image.for_gl()?.gl_texture()))));
        gl.bind_buffer(glow::COPY_READ_BUFFER, Some(buffer.gl_buffer()));
        let check = || {
            let queries = [glow::TEXTURE_BINDING_2D, glow::COPY_READ_BUFFER_BINDING];
            assert_eq!(queries.map(|query| gl.get_parameter_i32(query) as u32), names);
        };
        persist(|| {
            check();
            image.for_cuda(&rig.stream)?.copy_from(&buffer.map(&rig.stream)?, TOP)
        });
        let seen = persist(|| {
            check();
            image.for_gl()?.read(0, 0, TOP)
        });
        assert_eq!(seen, [7.0]);
        check();
    });
}

#[test]
fn gl_keeps_cube_maps_across_a_resize() {
    sweep(|rig| {
        let (mut sender, mut receiver) =
            persist(|| cuda_to_gl_images::<R32F, ()>(rig, ImageShape::cube_map(2), every()));
        let mut kept = None;
        for stamp in [1.0, 2.0, 3.0] {
            eventually(|| {
                assert!(persist(|| receiver.try_recv().map(|frame| frame.is_none())));
                persist(|| {
                    let Some(mut slot) = sender.try_acquire(&rig.stream)? else { return Ok(None) };
                    let image = slot.image()?;
                    let pixels = image.extent().iter().product::<u32>() as usize;
                    fill(rig, &image, &[stamp; 24][..pixels])?;
                    drop(image);
                    slot.publish(()).map(Some)
                })
            });
            persist(|| receiver.resize(1, 1));
            let frame = eventually(|| persist(|| Ok(receiver.try_recv()?.map(|it| it.keep()))));
            for (frame, stamp) in kept.replace((frame, stamp)).iter().chain(&kept) {
                assert_eq!(persist(|| frame.image()?.read(0, 5, TOP))[0], *stamp);
            }
        }
        drop((sender, receiver));
    });
}

#[test]
fn a_workers_cube_maps_outlive_the_sender_whether_kept_or_unread() {
    sweep(|rig| {
        let (depth, shape) = (Attachment::depth(column(rig)), ImageShape::cube_map(1));
        let (mut sender, mut receiver) =
            persist(|| gl_to_cuda_images::<R32F, ()>(rig, shape, every()));
        for face in [1, 4] {
            persist(|| {
                let mut slot = sender.try_acquire()?.unwrap();
                slot.capture_layer(depth, face)?;
                slot.publish(())
            });
        }
        assert!(persist(|| sender.flush(PATIENCE)));
        let mut receive = || persist(|| Ok(receiver.recv(&rig.stream, PATIENCE)?.keep()));
        let first = receive();
        drop(sender);
        for (frame, face) in [(first, 1), (receive(), 4)] {
            assert_eq!(persist(|| download(rig, &frame.image()?))[face], 0.25);
        }
    });
}
