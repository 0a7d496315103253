//! What a window shows, through restarts and behind its own redraws.

use std::collections::VecDeque;
use std::time::Duration;

use cuda_gl_interop::Error;
use cuda_gl_interop::channel::{ChannelOptions, Policy, cuda_to_gl};
use cuda_gl_interop::glow::{self, HasContext};

use crate::support::{PATIENCE, each_channel_route, eventually, gl, pattern, require_gpu};
use crate::{assert_error, fill};

#[test]
fn a_drag_always_has_a_picture_and_it_keeps_changing() {
    each_channel_route(|rig| {
        for policy in [Policy::Newest, Policy::Every] {
            let options = ChannelOptions::new().policy(policy);
            let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, 4, 4, options).unwrap();
            for job in 0..60 {
                // The camera moves again before the sample is finished.
                let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
                assert_eq!(slot.job(), job);
                fill!(rig.kernels, rig.stream, slot, job as u32, 200);
                receiver.restart();
                assert!(job == 0 || receiver.latest().unwrap().is_some());
                slot.publish(()).unwrap();
                assert_error!(sender.acquire(&rig.stream, PATIENCE), Error::Cancelled);

                let (shown_job, words) = eventually(|| {
                    let frame = receiver.latest().unwrap().filter(|frame| frame.is_new())?;
                    Some((frame.job(), frame.read().unwrap()))
                });
                assert_eq!((shown_job, words), (job, pattern(16, job as u32)));
                assert_eq!(receiver.job(), job + 1);
            }
            receiver.cancel();
            assert!(receiver.latest().unwrap().is_none());
        }
    });
}

#[test]
fn a_frame_that_is_already_computed_survives_a_restart_but_not_a_cancel() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) =
            cuda_to_gl::<u32, ()>(rig, 4, 4, ChannelOptions::new()).unwrap();
        receiver.restart();
        sender.acquire_despite_restart(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
        assert_eq!(eventually(|| receiver.latest().unwrap().map(|frame| frame.job())), 0);
        assert!(sender.is_cancelled());
        receiver.cancel();
        assert_error!(sender.acquire_despite_restart(&rig.stream, PATIENCE), Error::Cancelled);
    });
}

#[test]
fn a_converged_worker_sleeps_until_the_next_restart() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) =
            cuda_to_gl::<u32, ()>(rig, 4, 4, ChannelOptions::new()).unwrap();
        assert_error!(sender.wait_for_restart(Duration::from_millis(5)), Error::TimedOut);
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| sender.wait_for_restart(PATIENCE));
            receiver.cancel();
            receiver.restart();
            assert_eq!(worker.join().unwrap().unwrap(), 2);
        });
        assert_eq!(sender.acquire(&rig.stream, PATIENCE).unwrap().job(), 2);
        let worker = std::thread::spawn(move || sender.wait_for_restart(PATIENCE));
        drop(receiver);
        assert_error!(worker.join().unwrap(), Error::Disconnected { .. });
    });
}

/// Each redraw is some milliseconds of blits, and waits for an earlier one as a swap chain does.
#[test]
#[ignore = "needs a real GPU"]
fn each_redraw_has_a_new_frame_behind_a_swap_chain() {
    const SIDE: i32 = 4096;
    require_gpu();
    each_channel_route(|rig| unsafe {
        let gl = rig.gl();
        let color = [(glow::COLOR_ATTACHMENT0, glow::RGBA8)];
        let [source, target] = [(); 2].map(|()| gl::framebuffer(gl, &color, 0, SIDE, SIDE));
        gl.bind_framebuffer(glow::READ_FRAMEBUFFER, Some(source));
        for queued in [1, 2] {
            let (mut sender, mut receiver) =
                cuda_to_gl::<u32, ()>(rig, 64, 64, ChannelOptions::new()).unwrap();
            let stream = rig.stream.clone();
            let worker = std::thread::spawn(move || {
                while sender.acquire(&stream, PATIENCE).and_then(|slot| slot.publish(())).is_ok() {}
            });
            eventually(|| receiver.latest().unwrap().map(drop));
            let mut redraws = VecDeque::new();
            let mut new_frames = 0;
            for _ in 0..60 {
                new_frames += u32::from(receiver.latest().unwrap().unwrap().is_new());
                for _ in 0..12 {
                    gl.blit_framebuffer(
                        0,
                        0,
                        SIDE,
                        SIDE,
                        0,
                        SIDE,
                        SIDE,
                        0,
                        glow::COLOR_BUFFER_BIT,
                        glow::NEAREST,
                    );
                }
                redraws.push_back(gl.fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0).unwrap());
                gl.flush();
                if redraws.len() > queued {
                    let oldest = redraws.pop_front().unwrap();
                    gl.client_wait_sync(oldest, 0, i32::MAX);
                    gl.delete_sync(oldest);
                } else {
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
            println!(
                "{new_frames} new frames in 60 redraws, with {queued} queued, on {}",
                receiver.route()
            );
            assert!(new_frames >= 55);
            redraws.into_iter().for_each(|fence| gl.delete_sync(fence));
            drop(receiver);
            worker.join().unwrap();
        }
        [source, target].into_iter().for_each(|it| gl.delete_framebuffer(it));
    });
}
