//! Stamped frames with random delays, resizes and restarts, with every word checked.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cuda_gl_interop::Error;
use cuda_gl_interop::channel::{ChannelOptions, Policy, cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::glow::HasContext;
use fastrand::Rng;

use crate::support::{
    PATIENCE, Rig, cuda, each_channel_route, eventually, free_memory, pattern, require_gpu,
};
use crate::{count_wrong, fill};

/// About how long the long run takes on each route, unless 20,000 frames take less.
const LONG_RUN: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
struct Tag {
    job: u32,
    stamp: u32,
}

/// Checks that frames belong to the present job, and come in order; under `Every`, with no gap in a job.
struct Order {
    policy: Policy,
    last: Option<(u32, u64)>,
}

impl Order {
    fn check(&mut self, tag: Tag, sequence: u64, least_job: u32) {
        assert!(
            tag.job >= least_job,
            "a frame of job {} after the restart for {least_job}",
            tag.job
        );
        if let Some((job, last)) = self.last.replace((tag.job, sequence)) {
            assert!(sequence > last, "frame {sequence} after {last}");
            assert!(
                self.policy == Policy::Newest || job != tag.job || sequence == last + 1,
                "a gap after {last}"
            );
        }
    }
}

fn gpu_delay(random: &mut Rng) -> u32 {
    if random.u8(..8) == 0 { random.u32(..400) } else { 0 }
}

fn host_delay(random: &mut Rng) {
    if random.u8(..32) == 0 {
        std::thread::sleep(Duration::from_micros(random.u64(..800)));
    }
}

fn to_gl(rig: &Rig, options: ChannelOptions, policy: Policy, frames: u32) {
    let (mut sender, mut receiver) =
        cuda_to_gl::<u32, Tag>(rig, 90, 70, options.policy(policy)).unwrap();
    let job = Arc::new(AtomicU32::new(0));
    let (stream, kernels, shared_job) = (rig.stream.clone(), rig.kernels.clone(), job.clone());
    let worker = std::thread::spawn(move || {
        let (mut random, mut job) = (Rng::with_seed(1), 0);
        loop {
            let stamp = random.u32(..);
            let published = sender.acquire(&stream, PATIENCE).and_then(|mut slot| {
                fill!(kernels, stream, slot, stamp, gpu_delay(&mut random));
                host_delay(&mut random);
                if random.u8(..50) == 0 { Ok(0) } else { slot.publish(Tag { job, stamp }) }
            });
            match published {
                Ok(_) => {}
                Err(Error::Cancelled) => job = shared_job.load(SeqCst),
                Err(Error::Disconnected { .. }) => break,
                Err(error) => panic!("{error}"),
            }
        }
    });
    let (mut random, mut order) = (Rng::with_seed(2), Order { policy, last: None });
    let mut live_job = 0;
    for _ in 0..frames {
        let present_job = receiver.job();
        eventually(|| {
            let frame = if random.bool() { receiver.latest() } else { receiver.try_recv() };
            let frame = frame.unwrap().filter(|frame| frame.is_new())?;
            // A restart skips the old job's frames that are overtaken.
            order.last.take_if(|_| frame.job() != present_job);
            order.check(*frame.value(), frame.sequence(), live_job);
            host_delay(&mut random);
            assert!(
                frame.read().unwrap() == pattern(frame.len(), frame.value().stamp),
                "frame {} is torn",
                frame.sequence()
            );
            Some(())
        });
        match random.u8(..200) {
            0 => receiver.resize(random.u32(1..160), random.u32(1..120)).unwrap(),
            1 => {
                job.fetch_add(1, SeqCst);
                receiver.restart();
            }
            2 => {
                live_job = job.fetch_add(1, SeqCst) + 1;
                receiver.cancel();
                receiver.restart();
            }
            _ => {}
        }
    }
    drop(receiver);
    worker.join().unwrap();
}

fn to_cuda(rig: &Rig, options: ChannelOptions, policy: Policy, frames: u32) {
    let (mut sender, mut receiver) =
        gl_to_cuda::<u32, Tag>(rig, 90, 70, options.policy(policy)).unwrap();
    let job = Arc::new(AtomicU32::new(0));
    let (stream, kernels, restarted_job) = (rig.stream.clone(), rig.kernels.clone(), job.clone());
    let worker = std::thread::spawn(move || {
        let (mut random, mut order) = (Rng::with_seed(3), Order { policy, last: None });
        let (mut wrong, mut seen) = (stream.alloc_zeros::<u32>(1).unwrap(), 0);
        while seen < frames {
            let least_job = restarted_job.load(SeqCst);
            let frame = match receiver.recv(&stream, PATIENCE) {
                Err(Error::Cancelled) => continue,
                frame => frame.unwrap(),
            };
            order.check(*frame.value(), frame.sequence(), least_job);
            host_delay(&mut random);
            count_wrong!(
                kernels,
                stream,
                frame,
                frame.value().stamp,
                gpu_delay(&mut random),
                wrong
            );
            seen += 1;
        }
        assert_eq!(stream.clone_dtoh(&wrong).unwrap(), [0], "torn words");
    });
    let mut random = Rng::with_seed(4);
    loop {
        let slot = match sender.try_acquire() {
            Err(Error::Disconnected { .. }) => break,
            slot => slot.unwrap(),
        };
        let Some(mut slot) = slot else {
            std::thread::yield_now();
            continue;
        };
        let tag = Tag { job: job.load(SeqCst), stamp: random.u32(..) };
        let words = pattern(slot.len(), tag.stamp);
        let (head, tail) = words.split_at(words.len() / 2);
        slot.write(0, head).unwrap();
        host_delay(&mut random);
        slot.write(head.len(), tail).unwrap();
        if random.u8(..50) != 0 {
            slot.publish(tag).unwrap();
        }
        match random.u8(..200) {
            0 => sender.resize(random.u32(1..160), random.u32(1..120)).unwrap(),
            1 => {
                sender.restart();
                job.fetch_add(1, SeqCst);
            }
            _ => {}
        }
    }
    worker.join().unwrap();
}

/// The slots, the policy, and how many tenths of the frames.
const PHASES: [(usize, Policy, u32); 4] =
    [(4, Policy::Newest, 1), (3, Policy::Newest, 1), (2, Policy::Every, 1), (6, Policy::Every, 7)];

/// `frames` are delivered in each direction: a fifth under `Newest`, the rest under `Every`.
fn both_ways(rig: &Rig, frames: u32) {
    type Direction = fn(&Rig, ChannelOptions, Policy, u32);
    for (name, direction) in [("to GL", to_gl as Direction), ("to CUDA", to_cuda)] {
        for (slots, policy, tenths) in PHASES {
            let start = Instant::now();
            let frames = frames / 10 * tenths;
            direction(rig, ChannelOptions::new().slots(slots), policy, frames);
            let each = start.elapsed() / frames;
            println!("{name}, {policy:?}, {slots} slots: {frames} frames, {each:.1?} each");
        }
    }
}

#[test]
fn a_short_run() {
    each_channel_route(|rig| both_ways(rig, 1000));
}

#[test]
#[ignore = "needs a real GPU"]
fn a_long_run_leaves_memory_where_it_began() {
    require_gpu();
    each_channel_route(|rig| {
        let settled_memory = || {
            rig.create_buffer::<u8>(1, Default::default()).unwrap();
            unsafe { rig.gl().finish() };
            free_memory()
        };
        // The drivers' own pools grow on first use.
        let start = Instant::now();
        both_ways(rig, 500);
        let fitting = 500.0 * LONG_RUN.div_duration_f64(start.elapsed());
        let before = settled_memory();
        both_ways(rig, (fitting as u32).clamp(1000, 20_000));
        println!("free memory: {before} bytes before, {} after", settled_memory());
        assert!(settled_memory() >= before, "memory was lost on {:?}", cuda().name());
    });
}
