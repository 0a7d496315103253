//! Each driver call fails in turn. Every step is then repeated, and must still give the right result.

use cuda_gl_interop::channel::{ChannelOptions, Policy, cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::convert::{Converter, Encoding, Layout};
use cuda_gl_interop::cudarc::driver::DevicePtrMut;
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::{
    Attachment, Error, ImageShape, RegisterFlags as Flags, Result, RowOrder, Sampling, glow,
};

use crate::support::driver::TestDriver;
use crate::support::{PATIENCE, Rig, cuda, eventually, gl, on_route};

/// At most one call fails, and its error may be reported once more by way of a drop.
pub fn persist<R>(mut step: impl FnMut() -> Result<R>) -> R {
    for _ in 0..3 {
        match step() {
            Ok(result) => return result,
            Err(error) => assert_eq!(error.code(), Some(999), "{error}"),
        }
    }
    panic!("it does not recover after {:?} failed", TestDriver::get().failed_call());
}

/// Runs `scenario` with its first driver call failing, then its second, until it has no more.
pub fn sweep(scenario: impl Fn(&Rig)) {
    for route in ["shared", "mapped", "host-copy"] {
        on_route(route, |rig| {
            let driver = TestDriver::get();
            // What an `Interop` loads on first use, it keeps.
            scenario(rig);
            persist(|| rig.create_buffer::<u8>(1, Flags::NONE));
            let before = driver.live_objects();
            for skip in 0.. {
                driver.fail(c"", skip, 1, 999);
                scenario(rig);
                let failed = driver.failed_call();
                driver.heal();
                persist(|| rig.create_buffer::<u8>(1, Flags::NONE));
                let _stored_by_a_drop = cuda().check_err();
                cuda().synchronize().unwrap();
                assert_eq!(
                    driver.live_objects(),
                    before,
                    "a leak after call {skip}, {failed:?}, failed"
                );
                if failed.is_none() {
                    return assert!(skip > 5);
                }
            }
        });
    }
}

/// cudarc's own copies keep some errors for later, which would blur which call failed.
pub fn upload<T: bytemuck::Pod>(
    rig: &Rig,
    target: &mut impl DevicePtrMut<T>,
    value: u8,
) -> Result<()> {
    let bytes = target.num_bytes();
    let (pointer, _queued) = target.device_ptr_mut(&rig.stream);
    cuda().bind_to_thread()?;
    Ok(unsafe {
        cuda_gl_interop::cudarc::driver::result::memset_d8_async(
            pointer,
            value,
            bytes,
            rig.stream.cu_stream(),
        )
    }?)
}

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
                RowOrder::BottomFirst,
            )?;
            mapped.copy_from(&source, RowOrder::TopFirst)?;
            converter.to_rgba(
                &source,
                &Layout::new(Encoding::Bgra8, 2, 2, RowOrder::TopFirst),
                &mapped.at(0, 1)?,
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

fn every() -> ChannelOptions {
    ChannelOptions::new().policy(Policy::Every).slots(2)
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
