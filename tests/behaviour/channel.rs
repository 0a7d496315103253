use std::sync::mpsc;
use std::time::Duration;

use cuda_gl_interop::channel::{ChannelOptions, CudaSender, GlReceiver, cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, Error, RowOrder};

use crate::support::channel::every;
use crate::support::{PATIENCE, Rig, cuda, each_channel_route, eventually, gl, pattern};
use crate::{assert_error, fill};

const BRIEF: Duration = Duration::from_millis(5);

fn send(rig: &Rig, sender: &mut CudaSender<u32, u32>, stamp: u32) -> u64 {
    let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
    fill!(rig.kernels, rig.stream, slot, stamp, 300);
    slot.publish(stamp).unwrap()
}

/// The next new frame's stamp and size, with every word checked.
fn next(receiver: &mut GlReceiver<u32, u32>) -> (u32, (u32, u32)) {
    eventually(|| {
        let frame = receiver.latest().unwrap().filter(|frame| frame.is_new())?;
        assert_eq!(frame.read().unwrap(), pattern(frame.len(), *frame.value()));
        Some((*frame.value(), frame.size()))
    })
}

#[test]
fn a_paused_window_never_holds_the_worker_up_and_then_gets_the_newest() {
    each_channel_route(|rig| {
        for slots in [3, 4] {
            let (mut sender, mut receiver) =
                cuda_to_gl(rig, 8, 4, ChannelOptions::new().slots(slots)).unwrap();
            assert!(receiver.latest().unwrap().is_none());
            for stamp in [1, 2] {
                send(rig, &mut sender, stamp);
                assert_eq!(next(&mut receiver).0, stamp);
            }
            (3..=50).for_each(|stamp| assert_eq!(send(rig, &mut sender, stamp), stamp.into()));
            rig.stream.synchronize().unwrap();
            assert_eq!(receiver.current().unwrap().read().unwrap(), pattern(32, 2));
            assert_eq!(next(&mut receiver).0, 50);
            assert_eq!(
                receiver.latest().unwrap().map(|frame| (frame.sequence(), frame.is_new())),
                Some((50, false))
            );
            let counts = receiver.counts();
            assert_eq!((counts.published, counts.shown, counts.skipped), (50, 3, 47));
        }
    });
}

#[test]
fn every_frame_comes_in_order_with_back_pressure() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) = cuda_to_gl(rig, 8, 4, every(3)).unwrap();
        (1..=3).for_each(|stamp| _ = send(rig, &mut sender, stamp));
        assert!(sender.try_acquire(&rig.stream).unwrap().is_none());
        assert_error!(sender.acquire(&rig.stream, BRIEF), Error::TimedOut);
        drop(sender);
        assert_eq!([(); 3].map(|()| next(&mut receiver).0), [1, 2, 3]);
        assert!(receiver.is_finished());
        let last = receiver.latest().unwrap().map(|frame| (frame.sequence(), frame.is_new()));
        assert_eq!(last, Some((3, false)), "a finished worker's last picture stays");
        assert_error!(receiver.try_recv(), Error::Disconnected { panicked: false, .. });
    });
}

#[test]
fn a_dropped_or_forgotten_slot_is_never_shown_and_never_lost() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) = cuda_to_gl(rig, 64, 64, every(2)).unwrap();
        let other = cuda().new_stream().unwrap();
        for round in 0..6 {
            let mut slot = sender.acquire(&other, PATIENCE).unwrap();
            fill!(rig.kernels, other, slot, 666, 3000);
            if round % 2 == 0 { drop(slot) } else { std::mem::forget(slot) }
        }
        assert!(receiver.latest().unwrap().is_none());
        for stamp in 1..6 {
            eventually(|| {
                receiver
                    .try_recv()
                    .unwrap()
                    .is_none()
                    .then(|| sender.try_acquire(&rig.stream).unwrap().map(drop))?
            });
            assert_eq!(send(rig, &mut sender, stamp), stamp.into());
            let words = eventually(|| {
                receiver
                    .try_recv()
                    .unwrap()
                    .map(|frame| (frame.read().unwrap(), std::mem::forget(frame)).0)
            });
            assert_eq!(words, pattern(64 * 64, stamp));
        }
    });
}

#[test]
fn frames_in_flight_keep_their_size_and_the_texture_its_name() {
    each_channel_route(|rig| unsafe {
        let (mut sender, mut receiver) = cuda_to_gl(rig, 3, 2, every(4)).unwrap();
        send(rig, &mut sender, 1);
        let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        receiver.resize(5, 7).unwrap();
        assert_error!(receiver.resize(0, 7), Error::ZeroSize);
        assert_error!(receiver.resize(1 << 24, 1 << 24), Error::OutOfMemory { .. });
        fill!(rig.kernels, rig.stream, slot, 2);
        slot.publish(2).unwrap();
        send(rig, &mut sender, 3);

        let mut names = Vec::new();
        for (stamp, (width, height)) in [(1, (3, 2)), (2, (3, 2)), (3, (5, 7))] {
            assert_eq!(next(&mut receiver), (stamp, (width, height)));
            names.push(receiver.current().unwrap().texture::<R32Ui>().unwrap());
            let seen =
                crate::support::gl::read_words(rig.gl(), names[names.len() - 1], width, height);
            assert_eq!(seen, pattern(seen.len(), stamp));
        }
        assert_eq!(names, [names[0]; 3]);
        rig.gl().delete_texture(names[0]);
        assert_error!(receiver.current().unwrap().texture::<R32Ui>(), Error::StorageChanged { .. });
    });
}

#[test]
fn no_frame_of_the_old_job_appears_after_a_cancel() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) = cuda_to_gl(rig, 4, 4, every(4)).unwrap();
        send(rig, &mut sender, 1);
        next(&mut receiver);
        send(rig, &mut sender, 2);
        let slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        receiver.cancel();
        receiver.restart();
        assert_error!(slot.publish(3), Error::Cancelled);
        assert!(sender.is_cancelled() && receiver.latest().unwrap().is_none());
        assert_error!(sender.acquire(&rig.stream, PATIENCE), Error::Cancelled);
        assert!(!sender.is_cancelled());
        send(rig, &mut sender, 4);
        assert_eq!(next(&mut receiver).0, 4);

        receiver.cancel();
        assert_error!(sender.acquire(&rig.stream, PATIENCE), Error::Cancelled);
        assert_error!(sender.acquire(&rig.stream, BRIEF), Error::TimedOut);
        receiver.restart();
        assert_error!(sender.acquire(&rig.stream, PATIENCE), Error::Cancelled);
        send(rig, &mut sender, 5);
        assert_eq!(next(&mut receiver).0, 5);
    });
}

#[test]
fn a_slot_outlives_the_gl_end_and_a_waiting_worker_is_woken() {
    each_channel_route(|rig| {
        let (mut sender, receiver) = cuda_to_gl::<u32, u32>(rig, 32, 32, every(2)).unwrap();
        let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        drop(receiver);
        rig.create_buffer::<u8>(1, Default::default()).unwrap();
        fill!(rig.kernels, rig.stream, slot, 1);
        assert_eq!(rig.stream.clone_dtoh(&slot).unwrap(), pattern(1024, 1));
        assert_error!(slot.publish(1), Error::Disconnected { .. });

        let (mut sender, receiver) = cuda_to_gl(rig, 4, 4, every(2)).unwrap();
        (1..=2).for_each(|stamp| _ = send(rig, &mut sender, stamp));
        let stream = rig.stream.clone();
        let worker = std::thread::spawn(move || sender.acquire(&stream, Duration::MAX).map(drop));
        drop(receiver);
        assert_error!(worker.join().unwrap(), Error::Disconnected { panicked: false, .. });
    });
}

#[test]
fn a_sleeping_event_loop_gets_every_frame_and_hears_of_a_panic() {
    each_channel_route(|rig| {
        let (wake, woken) = mpsc::channel();
        let (mut sender, mut receiver) =
            cuda_to_gl::<u32, ()>(rig, 4, 4, every(2).wake(move || _ = wake.send(()))).unwrap();
        let (stream, kernels) = (rig.stream.clone(), rig.kernels.clone());
        let worker = std::thread::spawn(move || {
            for stamp in 1.. {
                let mut slot = sender.acquire(&stream, PATIENCE).unwrap();
                fill!(kernels, stream, slot, stamp, 100);
                if stamp > 100 {
                    std::panic::resume_unwind(Box::new("the worker fails"));
                }
                slot.publish(()).unwrap();
            }
        });
        let mut seen = 0;
        let error = loop {
            woken.recv_timeout(PATIENCE).expect("no wake-up came");
            woken.try_iter().count();
            match receiver.try_recv() {
                Ok(None) => {}
                Ok(Some(frame)) => {
                    seen += 1;
                    assert_eq!(frame.read().unwrap(), pattern(16, seen));
                }
                Err(error) => break error,
            }
        };
        assert!(
            matches!(error, Error::Disconnected { panicked: true, .. })
                && seen == 100
                && worker.join().is_err()
        );
    });
}

#[test]
fn captured_frames_reach_a_worker_even_after_the_gl_end_is_gone() {
    each_channel_route(|rig| unsafe {
        let scene = gl::framebuffer(rig.gl(), &[(glow::COLOR_ATTACHMENT0, glow::R32UI)], 0, 5, 3);
        let (mut sender, mut receiver) = gl_to_cuda::<u32, u32>(rig, 5, 3, every(3)).unwrap();
        assert_error!(receiver.recv(&rig.stream, BRIEF), Error::TimedOut);
        drop(sender.try_acquire().unwrap());
        for stamp in 1..=3 {
            rig.gl().clear_buffer_u32_slice(glow::COLOR, 0, &[stamp; 4]);
            let mut slot = sender.try_acquire().unwrap().unwrap();
            slot.capture::<R32Ui>(Attachment::color(scene, 0), RowOrder::TopFirst).unwrap();
            slot.publish(stamp).unwrap();
        }
        assert!(sender.try_acquire().unwrap().is_none());
        drop(sender);
        let worker = std::thread::spawn(move || {
            let stream = cuda().new_stream().unwrap();
            for stamp in 1..=3 {
                let frame = receiver.recv(&stream, PATIENCE).unwrap();
                assert_eq!(
                    (*frame.value(), frame.size(), stream.clone_dtoh(&frame).unwrap()),
                    (stamp, (5, 3), vec![stamp; 15])
                );
            }
            assert_error!(receiver.recv(&stream, PATIENCE), Error::Disconnected { .. });
        });
        worker.join().unwrap();
    });
}

#[test]
fn a_new_slot_holds_zeros_and_a_panicking_wake_up_harms_nothing() {
    each_channel_route(|rig| {
        let options = every(2).wake(|| std::panic::resume_unwind(Box::new("the wake-up fails")));
        let (mut sender, mut receiver) = cuda_to_gl(rig, 4, 4, options).unwrap();
        let slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&slot).unwrap(), [0; 16]);
        drop(slot);
        send(rig, &mut sender, 1);
        drop(sender);
        assert_eq!(next(&mut receiver).0, 1);
    });
}

#[test]
fn published_frames_survive_a_gl_end_that_is_dropped_under_another_context() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) = gl_to_cuda::<u32, u32>(rig, 1, 1, every(3)).unwrap();
        sender.try_acquire().unwrap().unwrap().publish(1).unwrap();
        assert!(sender.flush(PATIENCE).unwrap());
        sender.try_acquire().unwrap().unwrap().publish(2).unwrap();
        let other = gl::OwnContext::new(gl::DESKTOP);
        drop((sender, other));
        for value in [1, 2] {
            assert_eq!(*receiver.recv(&rig.stream, PATIENCE).unwrap().value(), value);
        }
        assert_error!(receiver.recv(&rig.stream, PATIENCE), Error::Disconnected { .. });
        drop(receiver);
        rig.context.make_current().unwrap();
    });
}

#[test]
fn bad_options_are_refused() {
    each_channel_route(|rig| {
        let open = |width, options| cuda_to_gl::<u32, ()>(rig, width, 1, options);
        assert_error!(open(1, every(1)), Error::InvalidArgument { argument: "slots", .. });
        assert_error!(
            open(1, ChannelOptions::new().slots(2)),
            Error::InvalidArgument { argument: "slots", .. }
        );
        assert_error!(open(1, every(usize::MAX)), Error::TooLarge { .. });
        assert_error!(open(0, every(2)), Error::ZeroSize);
    });
}
