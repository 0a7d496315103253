//! Each driver call fails in turn. Every step is then repeated, and must still give the right result.

use cuda_gl_interop::channel::{cuda_to_gl, cuda_to_gl_images, gl_to_cuda, gl_to_cuda_images};
use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::{
    Attachment, Error, ImageShape, RegisterFlags as Flags, RowOrder, Sampling, Scalar, TargetParts,
    TensorLayout, glow,
};

use crate::support::driver::TestDriver;
use crate::support::{PATIENCE, Rig, cuda, eventually, gl};
use crate::sweep::{clear, column, download, every, fill, persist, sweep, upload};

#[test]
fn opening() {
    sweep(|rig| {
        let interop = persist(|| rig.builder.clone().build_on(&rig.context));
        assert_eq!(interop.route(), rig.route());
        persist(|| interop.create_buffer::<u8>(1, Flags::NONE));
    });
}

/// It leaks by design, so it cannot use the sweep.
#[test]
fn the_first_failed_drop_is_reported_once_and_never_repeated() {
    let _exclusive = crate::support::exclusive();
    let (driver, rig) = (TestDriver::get(), Rig::new("mapped"));
    let [first, second, third] = [(); 3].map(|()| rig.create_buffer::<u8>(1, Flags::NONE).unwrap());
    let unregisters = driver.count(["cuGraphicsUnregisterResource"], || {
        for (buffer, code) in [(first, 999), (second, 400)] {
            driver.fail(c"cuGraphicsUnregisterResource", 0, 1, code);
            drop(buffer);
        }
        crate::assert_error!(third.read(), error @ Error::Deferred(_) if error.code() == Some(999));
        third.read().unwrap();
    });
    assert_eq!(unregisters, [2]);
}

#[test]
fn buffers_and_batches() {
    let other = cuda().default_stream();
    sweep(|rig| {
        let mut one = persist(|| rig.create_buffer_from(&[1u8, 2], Flags::NONE));
        let mut two = persist(|| rig.create_buffer::<u8>(1, Flags::NONE));
        persist(|| one.resize(3));
        persist(|| {
            let mut mapped = one.map(&rig.stream)?;
            mapped.track_stream(&other)?;
            upload(rig, &mut mapped.slice_mut(..1)?, 7)?;
            other.memset_zeros(&mut mapped.slice_mut(2..)?)?;
            mapped.unmap()
        });
        persist(|| upload(rig, &mut rig.map_all((&mut one, &mut two), &rig.stream)?.views().1, 9));
        assert_eq!((persist(|| one.read()), persist(|| two.read())), (vec![7, 2, 0], vec![9]));
        let _put_off_if_it_fails = one.release();
    });
}

#[test]
fn images_captures_and_conversions() {
    sweep(|rig| {
        let scene = gl::framebuffer(rig.gl(), &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 2, 2);
        let converter = persist(|| Converter::new(&cuda()));
        let mut capture = persist(|| rig.create_capture::<Rgba8>(2, 2));
        let mut source = persist(|| rig.create_buffer_from(&[[1u8, 2, 3, 4]; 4], Flags::READ_ONLY));
        let mut image =
            persist(|| rig.create_image::<Rgba8>(ImageShape::texture_2d(1, 1), Flags::NONE));
        persist(|| image.resize(ImageShape::array_2d(2, 2, 2)));
        persist(|| {
            let (mapped, source) = (image.map(&rig.stream)?, source.map_read(&rig.stream)?);
            mapped.texture(Sampling::default())?;
            mapped.copy_from(
                &capture.map(Attachment::color(scene, 0), RowOrder::TopFirst, &rig.stream)?,
                RowOrder::TopFirst,
            )?;
            mapped.copy_from(&source, RowOrder::TopFirst)?;
            converter.from_tensor(
                &source,
                &TensorLayout::new(Scalar::U8, &[2, 2, 4])?,
                &mapped.at(0, 1)?,
                &Conversion::new(Axes::Hwc).with_bgr(),
                &rig.stream,
            )
        });
        assert_eq!(
            [0, 1].map(|layer| persist(|| image.read(0, layer, RowOrder::TopFirst))),
            [[[1, 2, 3, 4]; 4], [[3, 2, 1, 4]; 4]]
        );
    });
}

#[test]
fn a_shared_buffer() {
    sweep(|rig| {
        let mut shared = persist(|| rig.create_shared_buffer::<u8>(2));
        persist(|| shared.write(1, &[5]));
        persist(|| upload(rig, &mut shared.for_cuda(&rig.stream)?.slice_mut(..1)?, 4));
        assert_eq!(persist(|| shared.for_gl()?.read()), [4, 5]);
    });
}

#[test]
fn a_channel_to_gl_loses_no_frame() {
    sweep(|rig| {
        let (mut sender, mut receiver) = persist(|| cuda_to_gl::<u8, ()>(rig, 1, 1, every()));
        for stamp in 1..=4 {
            eventually(|| {
                assert!(persist(|| receiver.try_recv().map(|frame| frame.is_none())));
                persist(|| {
                    let Some(mut slot) = sender.try_acquire(&rig.stream)? else { return Ok(None) };
                    upload(rig, &mut slot, stamp)?;
                    slot.publish(()).map(Some)
                })
            });
            persist(|| receiver.resize(2, 1));
            let frame = eventually(|| {
                persist(|| receiver.try_recv()?.map(|frame| frame.read()).transpose())
            });
            assert_eq!(frame[0], stamp);
        }
    });
}

#[test]
fn a_channel_to_cuda_loses_no_frame() {
    sweep(|rig| {
        let (mut sender, mut receiver) = persist(|| gl_to_cuda::<u8, u8>(rig, 1, 1, every()));
        for stamp in 1..=4 {
            eventually(|| {
                persist(|| {
                    sender
                        .try_acquire()?
                        .map(|mut slot| slot.write(0, &[stamp]).and_then(|()| slot.publish(stamp)))
                        .transpose()
                })
            });
            assert!(persist(|| sender.flush(PATIENCE)));
            persist(|| {
                let frame = receiver.recv(&rig.stream, PATIENCE)?;
                assert_eq!(
                    (
                        *frame.value(),
                        persist(|| rig.stream.clone_dtoh(&frame).map_err(Error::from))[0]
                    ),
                    (stamp, stamp)
                );
                Ok(())
            });
        }
    });
}

#[test]
fn a_shared_image() {
    sweep(|rig| {
        let shape = ImageShape::texture_2d(1, 2).with_levels(2);
        let mut image = persist(|| rig.create_shared_image::<R32F>(shape));
        for stamp in [1.0, 2.0] {
            persist(|| image.write(0, 0, &[stamp, 3.0], RowOrder::TopFirst));
            persist(|| {
                let view = image.for_cuda(&rig.stream)?;
                view.mip_chain(Sampling::default())?;
                fill(rig, &view.level(1)?, &[stamp])
            });
            // A failed hand-over need not be repeated: the other side may be asked for instead.
            let _either_way = image.for_gl();
            assert_eq!(persist(|| download(rig, &image.for_cuda(&rig.stream)?)), [stamp, 3.0]);
            assert_eq!(persist(|| image.for_gl()?.read(1, 0, RowOrder::TopFirst)), [stamp]);
            let _either_way = image.for_cuda(&rig.stream);
        }
    });
}

#[test]
fn all_levels_of_a_registered_image() {
    sweep(|rig| {
        let shape = ImageShape::array_2d(1, 2, 2).with_levels(2);
        let mut image = persist(|| rig.create_image::<R32F>(shape, Flags::NONE));
        for stamp in [1.0, 2.0] {
            persist(|| fill(rig, &image.map(&rig.stream)?.level(1)?, &[3.0, stamp]));
            assert_eq!(persist(|| image.read(1, 1, RowOrder::TopFirst)), [stamp]);
        }
    });
}

#[test]
fn a_render_target() {
    sweep(|rig| {
        let shape = ImageShape::texture_2d(1, 1);
        let mut target = persist(|| rig.create_render_target::<R32F>(shape, TargetParts::DEPTH));
        for stamp in [0.25, 0.5] {
            let framebuffer = persist(|| target.framebuffer(0));
            unsafe { rig.gl().bind_framebuffer(glow::FRAMEBUFFER, Some(framebuffer)) };
            clear(rig, stamp);
            let _either_way = target.for_cuda(&rig.stream).map(drop);
            let _either_way = target.framebuffer(0);
            let seen = persist(|| {
                let views = target.for_cuda(&rig.stream)?;
                Ok([download(rig, &views.color)?, download(rig, &views.depth.unwrap())?])
            });
            assert_eq!(seen, [[stamp]; 2]);
        }
    });
}

#[test]
fn a_capture_of_changing_sources() {
    sweep(|rig| {
        let (scene, mut capture) = (column(rig), persist(|| rig.create_capture::<R32F>(1, 2)));
        let (color, depth) = (Attachment::color(scene, 0), Attachment::depth(scene));
        for (source, order, expected) in [
            (color, RowOrder::TopFirst, [0.5, 0.25]),
            (depth, RowOrder::BottomFirst, [0.25, 0.5]),
            (color, RowOrder::TopFirst, [0.5, 0.25]),
        ] {
            let seen = persist(|| {
                Ok(rig.stream.clone_dtoh(&capture.map(source, order, &rig.stream)?)?)
            });
            assert_eq!(seen, expected);
        }
    });
}

#[test]
fn a_captured_slot_is_turned_over_once() {
    sweep(|rig| {
        let color = Attachment::color(column(rig), 0);
        let (mut sender, mut receiver) = persist(|| gl_to_cuda::<f32, ()>(rig, 1, 2, every()));
        for _ in 0..3 {
            eventually(|| {
                persist(|| {
                    let Some(mut slot) = sender.try_acquire()? else { return Ok(None) };
                    slot.capture::<R32F>(color, RowOrder::TopFirst)?;
                    slot.publish(()).map(Some)
                })
            });
            assert!(persist(|| sender.flush(PATIENCE)));
            persist(|| {
                let frame = receiver.recv(&rig.stream, PATIENCE)?;
                assert_eq!(persist(|| Ok(rig.stream.clone_dtoh(&frame)?)), [0.5, 0.25]);
                Ok(())
            });
        }
    });
}

#[test]
fn a_channel_of_images_to_gl_loses_no_frame() {
    sweep(|rig| {
        let shape = ImageShape::texture_2d(1, 2);
        let (mut sender, mut receiver) =
            persist(|| cuda_to_gl_images::<R32F, ()>(rig, shape, every()));
        for stamp in [1.0, 2.0, 3.0] {
            eventually(|| {
                assert!(persist(|| receiver.try_recv().map(|frame| frame.is_none())));
                persist(|| {
                    let Some(mut slot) = sender.try_acquire(&rig.stream)? else { return Ok(None) };
                    fill(rig, &slot.image()?, &[stamp, 9.0])?;
                    slot.publish(()).map(Some)
                })
            });
            let frame = eventually(|| {
                persist(|| {
                    let Some(frame) = receiver.try_recv()? else { return Ok(None) };
                    Ok(Some(persist(|| frame.image()?.read(0, 0, RowOrder::TopFirst))))
                })
            });
            assert_eq!(frame, [stamp, 9.0]);
        }
    });
}

#[test]
fn a_channel_of_images_to_cuda_loses_no_frame() {
    sweep(|rig| {
        let (color, shape) = (Attachment::color(column(rig), 0), ImageShape::texture_2d(1, 2));
        let (sender, mut receiver) = persist(|| gl_to_cuda_images::<R32F, ()>(rig, shape, every()));
        let mut sender = Some(sender);
        for is_last in [false, false, true] {
            let open = sender.as_mut().unwrap();
            eventually(|| {
                persist(|| {
                    let Some(mut slot) = open.try_acquire()? else { return Ok(None) };
                    slot.capture_layer(color, 0)?;
                    slot.publish(()).map(Some)
                })
            });
            assert!(persist(|| open.flush(PATIENCE)));
            drop(sender.take_if(|_| is_last));
            persist(|| {
                let frame = receiver.recv(&rig.stream, PATIENCE)?;
                assert_eq!(persist(|| download(rig, &frame.image()?)), [0.5, 0.25]);
                Ok(())
            });
        }
    });
}
