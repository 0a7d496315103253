//! The sweep of failures, over per-thread streams, borrowed memory and wake-ups.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use cuda_gl_interop::channel::{cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::{CudaStream, DevicePtr};
use cuda_gl_interop::format::{R32F, R32Ui, Rgba8};
use cuda_gl_interop::ipc::{FrameShape, GlExport, IpcBuffer, IpcExport, IpcImport};
use cuda_gl_interop::{
    Attachment, ForeignSlice, ForeignSliceMut, ImageShape, OrderedBy, RegisterFlags as Flags,
    RowOrder, Scalar, TensorLayout, borrow_cuda_context,
};

use crate::support::driver::TestDriver;
use crate::support::ipc::{self, Place, shape, try_join};
use crate::support::owner::{Owner, second_context};
use crate::support::{PATIENCE, Rig, cuda, eventually, exclusive, on_a_thread, pattern};
use crate::sweep::{column, every, persist, sweep, unharmed, upload, upload_on};

const TOP: RowOrder = RowOrder::TopFirst;

#[test]
fn a_view_on_another_threads_stream() {
    sweep(|rig| {
        let stream = cuda().per_thread_stream();
        let mut buffer = persist(|| rig.create_buffer::<u8>(2, Flags::NONE));
        for stamp in [1, 3] {
            persist(|| {
                let mut mapped = buffer.map(&stream)?;
                upload_on(&stream, &mut mapped, stamp)?;
                let mut tail = mapped.slice_mut(1..)?;
                on_a_thread(|| upload_on(&stream, &mut tail, stamp + 1))
            });
            assert_eq!(persist(|| buffer.read()), [stamp, stamp + 1]);
        }
    });
}

/// A panic that is caught still prints, and with `panic = "abort"` it ends the program.
#[test]
fn after_a_fault_another_stream_causes_not_even_a_caught_panic() {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let (_exclusive, driver, rig) = (exclusive(), TestDriver::get(), Rig::new("mapped"));
    let (other, mut buffer) =
        (cuda().new_stream().unwrap(), rig.create_buffer::<u8>(1, Flags::NONE).unwrap());
    let mapped = buffer.map(&rig.stream).unwrap();
    driver.fault(&rig.stream);
    rig.stream.synchronize().unwrap_err();

    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| HAS_PANICKED.store(true, Ordering::SeqCst)));
    drop(mapped.device_ptr(&other));
    std::panic::set_hook(usual);
    driver.reset();
    assert_eq!(mapped.unmap().unwrap_err().code(), Some(700));
    assert!(!HAS_PANICKED.load(Ordering::SeqCst));
}

#[test]
fn a_slot_and_a_turn_that_an_ended_thread_forgot() {
    sweep(|rig| {
        let stream = cuda().per_thread_stream();
        let (mut sender, mut receiver) = persist(|| cuda_to_gl::<u8, ()>(rig, 1, 1, every()));
        let forgets = |sender: &mut cuda_gl_interop::channel::CudaSender<u8>| {
            let mut slot = sender.acquire(&stream, PATIENCE)?;
            upload_on(&stream, &mut slot, 1).map(|()| std::mem::forget(slot))
        };
        on_a_thread(|| persist(|| forgets(&mut sender)));
        persist(|| {
            let mut slot = sender.acquire(&stream, PATIENCE)?;
            upload_on(&stream, &mut slot, 2)?;
            slot.publish(())
        });
        let frame = eventually(|| persist(|| Ok(receiver.try_recv()?.map(|it| it.keep()))));
        persist(|| Ok(cuda().synchronize()?));
        assert_eq!(persist(|| frame.read()), [2]);

        let mut buffer = persist(|| IpcBuffer::<u8>::create(&cuda(), 1));
        on_a_thread(|| persist(|| upload_on(&stream, &mut buffer.turn(&stream, PATIENCE)?, 3)));
        let seen = persist(|| Ok(rig.stream.clone_dtoh(&buffer.turn(&rig.stream, PATIENCE)?)?));
        assert_eq!(seen, [3]);
    });
}

#[test]
fn borrowed_memory_is_converted_on_another_stream() {
    let streams: [fn() -> Arc<CudaStream>; 2] =
        [|| second_context().new_stream().unwrap(), || second_context().per_thread_stream()];
    for theirs in streams {
        sweep(|rig| {
            let (source, target, other) = unharmed(|| {
                (Owner::new(theirs(), 2), Owner::new(theirs(), 2), cuda().new_stream().unwrap())
            });
            let converter = persist(|| Converter::new(&cuda()));
            let layout = TensorLayout::new(Scalar::U8, &[2, 1, 4]).unwrap();
            let bgra = Conversion::new(Axes::Hwc).with_bgr();
            let mut image =
                persist(|| rig.create_shared_image::<Rgba8>(ImageShape::texture_2d(1, 2)));
            let written = unharmed(|| {
                source.fill(5, 0);
                source.stream.record_event(None).unwrap()
            });
            for owner in [OrderedBy::from(&written), OrderedBy::from(&source.stream)] {
                persist(|| {
                    let frame =
                        unsafe { ForeignSlice::<u32>::new(source.pointer, 2, owner, &rig.stream) }?;
                    converter.from_tensor(
                        &frame,
                        &layout,
                        &image.for_cuda(&rig.stream)?,
                        &bgra,
                        &other,
                    )?;
                    frame.release()
                });
            }
            unharmed(|| {
                source.fill(0, 0);
                source.stream.synchronize().unwrap();
            });
            persist(|| {
                let mut frame = unsafe {
                    ForeignSliceMut::<u32>::new(target.pointer, 2, &target.stream, &rig.stream)
                }?;
                converter.to_tensor(
                    &image.for_cuda(&rig.stream)?,
                    &mut frame,
                    &layout,
                    &bgra,
                    &other,
                )?;
                on_a_thread(|| frame.release())
            });
            unharmed(|| {
                assert_eq!(target.read(), pattern(2, 5));
                drop((source, target, written));
            });
        });
    }
}

#[test]
fn a_borrowed_context_serves_an_interop_and_an_export() {
    sweep(|rig| {
        let context = unharmed(|| second_context().cu_ctx());
        let borrowed = persist(|| unsafe { borrow_cuda_context(context) });
        let (place, stream) = (Place::new(), borrowed.default_stream());
        let interop = persist(|| rig.builder.clone().cuda(borrowed.clone()).build_on(&rig.context));
        let owner = unharmed(|| Owner::new(cuda().default_stream(), 2));
        unharmed(|| owner.fill(5, 0));
        let mut image =
            persist(|| interop.create_shared_image::<R32Ui>(ImageShape::texture_2d(1, 2)));
        let mut export = persist(|| IpcExport::<u32>::new(&borrowed, &*place, ipc::every(2)));
        let mut import: IpcImport<u32> = persist(|| try_join(&export, &place));
        persist(|| {
            let frame = unsafe { ForeignSlice::new(owner.pointer, 2, &owner.stream, &stream) }?;
            image.for_cuda(&stream)?.copy_from(&frame, TOP)?;
            export.publish_slice(&frame, shape(1, 2), &stream, PATIENCE)
        });
        unharmed(|| {
            owner.fill(0, 0);
            drop(owner);
        });
        assert_eq!(persist(|| image.for_gl()?.read(0, 0, TOP)), pattern(2, 5));
        let frame = persist(|| Ok(import.recv(&rig.stream, PATIENCE)?.keep()));
        assert_eq!(persist(|| Ok(rig.stream.clone_dtoh(&frame)?)), pattern(2, 5));
    });
}

#[test]
fn a_reader_that_keeps_frames_and_sleeps_is_always_woken() {
    sweep(|rig| {
        let (wake, woken) = mpsc::channel();
        let options = every().wake(move || _ = wake.send(()));
        let (mut sender, mut receiver) =
            persist(|| cuda_to_gl::<u8, ()>(rig, 1, 1, options.clone()));
        let mut next = || {
            woken.recv_timeout(PATIENCE).expect("a wake-up was lost");
            persist(|| Ok(receiver.try_recv()?.map(|frame| frame.keep())))
        };
        let mut kept = None;
        for stamp in 1..=4 {
            let mut send = || {
                let Some(mut slot) = sender.try_acquire(&rig.stream)? else { return Ok(None) };
                upload(rig, &mut slot, stamp)?;
                slot.publish(()).map(Some)
            };
            while persist(&mut send).is_none() {
                assert!(next().is_none());
            }
            let frame = kept.insert(eventually(&mut next));
            assert_eq!(persist(|| frame.read()), [stamp]);
        }
    });
}

#[test]
fn a_kept_frame_is_dropped_on_another_thread() {
    sweep(|rig| {
        let (color, stream) = (Attachment::color(column(rig), 0), cuda().per_thread_stream());
        // Its kernels keep an event for each of the last streams, which would count as a leak.
        let interop = persist(|| rig.builder.clone().build_on(&rig.context));
        let (mut sender, mut receiver) = persist(|| gl_to_cuda::<f32, ()>(&interop, 1, 2, every()));
        for _ in 0..3 {
            eventually(|| {
                persist(|| {
                    let Some(mut slot) = sender.try_acquire()? else { return Ok(None) };
                    slot.capture::<R32F>(color, TOP)?;
                    slot.publish(()).map(Some)
                })
            });
            assert!(persist(|| sender.flush(PATIENCE)));
            let frame = on_a_thread(|| persist(|| Ok(receiver.recv(&stream, PATIENCE)?.keep())));
            assert_eq!(persist(|| Ok(stream.clone_dtoh(&frame)?)), [0.5, 0.25]);
        }
    });
}

#[test]
fn a_gl_export_with_a_serving_thread() {
    sweep(|rig| {
        let (place, color) = (Place::new(), Attachment::color(column(rig), 0));
        let interop = persist(|| rig.builder.clone().build_on(&rig.context));
        let options = ipc::every(2).serving_thread(true);
        let mut export = persist(|| GlExport::new(&interop, &*place, options));
        let mut import = persist(|| IpcImport::<f32>::connect(&cuda(), &*place, PATIENCE));
        let mut send = || {
            persist(|| {
                let mut slot = export.acquire(FrameShape::new(1, 2, TOP), PATIENCE)?;
                slot.capture::<R32F>(color)?;
                slot.publish()
            });
            assert!(persist(|| export.flush(PATIENCE)));
        };
        let mut receive = || {
            let frame = persist(|| Ok(import.recv(&rig.stream, PATIENCE)?.keep()));
            assert_eq!(persist(|| Ok(rig.stream.clone_dtoh(&frame)?)), [0.5, 0.25]);
        };
        send();
        receive();
        (0..2).for_each(|_| send());
        drop(export);
        (0..2).for_each(|_| receive());
    });
}
