//! A route through a channel: a worker fills frames as fast as slots come free, and GL uses each.

use std::time::{Duration, Instant};

use cuda_gl_interop::Interop;
use cuda_gl_interop::channel::{CudaSender, CudaSlot, GlFrame, GlReceiver, cuda_to_gl};
use cuda_gl_interop::glow::HasContext;

use crate::bench::Bench;
use crate::measure::{Route, Samples, micros, route};
use crate::support::PATIENCE;
use crate::support::channel::every;

/// `consume` logs the frame's stamp in the entry that it is given.
pub fn channel<'a>(
    bench: &'a Bench,
    name: &'static str,
    interop: &Interop,
    slots: usize,
    consume: impl Fn(&GlFrame<'_, [u8; 4], Instant>, u32) + 'a,
) -> Route<'a> {
    let ends = cuda_to_gl(interop, bench.width, bench.height, every(slots)).unwrap();
    let filler = &bench.filler;
    through(bench, name, ends, move |slot, stamp| fill_frame!(filler, slot, stamp), consume)
}

pub fn through<'a, T: Send + 'a>(
    bench: &'a Bench,
    name: &'static str,
    (mut sender, mut receiver): (CudaSender<T, Instant>, GlReceiver<T, Instant>),
    fill: impl Fn(&mut CudaSlot<'_, T, Instant>, u32) + Sync + 'a,
    consume: impl Fn(&GlFrame<'_, T, Instant>, u32) + 'a,
) -> Route<'a> {
    let filler = &bench.filler;
    let is_slow = receiver.route() == cuda_gl_interop::Route::HostCopy;
    let frames = bench.count(if is_slow { 40 } else { 400 });
    route(name, move |first_stamp| {
        let (start, mut host, mut latency) = (Instant::now(), Duration::ZERO, Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for stamp in first_stamp..first_stamp + frames {
                    let mut slot = sender.acquire(&filler.stream, PATIENCE).unwrap();
                    let acquired = Instant::now();
                    fill(&mut slot, stamp);
                    slot.publish(acquired).unwrap();
                }
            });
            while latency.len() < frames as usize {
                let asked = Instant::now();
                let Some(frame) = receiver.try_recv().unwrap() else { continue };
                consume(&frame, latency.len() as u32);
                latency.push(micros(frame.value().elapsed()));
                drop(frame);
                host += asked.elapsed();
            }
        });
        unsafe { bench.rig.gl().finish() };
        let [frame, host] =
            [start.elapsed(), host].map(|time| vec![micros(time) / f64::from(frames)]);
        Samples {
            frame,
            host,
            latency,
            wrong: bench.count_wrong(first_stamp..first_stamp + frames),
            bytes: 0,
        }
    })
}
