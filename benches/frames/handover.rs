//! A kernel fills a buffer, or eight, and GL reads the last word of each.

use cuda_gl_interop::cudarc::driver::{DevicePtr, result};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Interop, RegisterFlags};

use crate::bench::{Bench, RawBuffer, while_mapped};
use crate::measure::{Route, Row, interleave, route};
use crate::piped;
use crate::support::cuda;

fn guard<'a>(
    bench: &'a Bench,
    name: &'static str,
    interop: &Interop,
    (bursts, frames): (u32, u32),
) -> Route<'a> {
    let mut buffer =
        interop.create_buffer::<u32>(bench.words(), RegisterFlags::WRITE_DISCARD).unwrap();
    route(name, move |first| {
        bench.time_bursts(first, bursts, frames, |entry, stamp| {
            let mut mapped = buffer.map(&bench.filler.stream).unwrap();
            fill_frame!(bench.filler, &mut mapped, stamp);
            mapped.unmap().unwrap();
            bench.log_last_word(buffer.gl_name(), entry);
        })
    })
}

fn raw_host_copy(bench: &Bench) -> Route<'_> {
    let (gl, stream, name) = (bench.rig.gl(), &bench.filler.stream, bench.new_gl_buffer());
    let device = stream.alloc_zeros::<u32>(bench.words()).unwrap();
    let mut pinned = unsafe { cuda().alloc_pinned_with_flags::<u8>(4 * bench.words(), 0) }.unwrap();
    route("raw-host-copy", move |first| {
        let (pointer, host) = (device.device_ptr(stream).0, pinned.as_mut_slice().unwrap());
        bench.time(first, 8, 1, |entry, stamp| unsafe {
            bench.filler.fill_raw(pointer, stamp);
            result::memcpy_dtoh_async(host, pointer, stream.cu_stream()).unwrap();
            result::stream::synchronize(stream.cu_stream()).unwrap();
            gl.bind_buffer(glow::COPY_WRITE_BUFFER, name.try_into().ok().map(glow::NativeBuffer));
            gl.buffer_sub_data_u8_slice(glow::COPY_WRITE_BUFFER, 0, host);
            gl.bind_buffer(glow::COPY_WRITE_BUFFER, None);
            bench.log_last_word(name, entry);
        })
    })
}

/// Eight frames for one hand-over, which is the most that mapping can give a ring of eight.
fn raw_ring(bench: &Bench) -> Route<'_> {
    let ring = [(); 8].map(|()| RawBuffer::register(bench.new_gl_buffer()));
    let resources = ring.each_ref().map(|buffer| buffer.resource);
    route("raw-ring-8", move |first| {
        bench.time(first, 400, 1, |entry, stamp| {
            let slot = entry as usize % ring.len();
            if slot == 0 {
                while_mapped(&resources, &bench.filler.stream, || {
                    for (buffer, stamp) in ring.iter().zip(stamp..) {
                        bench.filler.fill_raw(buffer.pointer(), stamp);
                    }
                });
            }
            bench.log_last_word(ring[slot].name, entry);
        })
    })
}

pub fn single(bench: &Bench) -> Vec<Row> {
    let (kept, unregistered) = (RawBuffer::register(bench.new_gl_buffer()), bench.new_gl_buffer());
    let frame = |buffer: &RawBuffer, entry, stamp| {
        buffer.fill(&bench.filler, stamp);
        bench.log_last_word(buffer.name, entry);
    };
    let channel = |name, interop, slots| {
        piped::channel(bench, name, interop, slots, |frame, entry| {
            bench.log_last_word(frame.gl_name(), entry)
        })
    };
    let routes = vec![
        route("raw", |first| {
            bench.time_bursts(first, 4, 100, |entry, stamp| frame(&kept, entry, stamp))
        }),
        guard(bench, "guard", &bench.rig, (4, 100)),
        route("register-each-frame", |first| {
            bench.time(first, 10, 1, |entry, stamp| {
                frame(&RawBuffer::register(unregistered), entry, stamp)
            })
        }),
        raw_host_copy(bench),
        guard(bench, "host-copy", &bench.host_copy, (1, 8)),
        channel("host-copy-channel", &bench.host_copy, 3),
        raw_ring(bench),
        channel("channel-3", &bench.fastest, 3),
        channel("channel-8", &bench.fastest, 8),
        channel("channel-16", &bench.fastest, 16),
    ];
    interleave(bench.count(21), routes)
}

pub fn batch(bench: &Bench) -> Vec<Row> {
    let (filler, stream) = (&bench.filler, &bench.filler.stream);
    let raw = [(); 8].map(|()| RawBuffer::register(bench.new_gl_buffer()));
    let mut ours = [(); 8].map(|()| {
        bench.rig.create_buffer::<u32>(bench.words(), RegisterFlags::WRITE_DISCARD).unwrap()
    });
    let (resources, raw_names) =
        (raw.each_ref().map(|buffer| buffer.resource), raw.each_ref().map(|buffer| buffer.name));
    let our_names = ours.each_ref().map(|buffer| buffer.gl_name());
    let time = |first, names: [u32; 8], fill: &mut dyn FnMut(u32)| {
        bench.time(first, 40, 8, |entry, stamp| {
            fill(stamp);
            names
                .into_iter()
                .zip(entry..)
                .for_each(|(name, entry)| bench.log_last_word(name, entry));
        })
    };
    let routes = vec![
        route("raw-one-by-one", |first| {
            time(first, raw_names, &mut |stamp| {
                raw.iter().for_each(|buffer| buffer.fill(filler, stamp))
            })
        }),
        route("raw", |first| {
            time(first, raw_names, &mut |stamp| {
                while_mapped(&resources, stream, || {
                    raw.iter().for_each(|buffer| filler.fill_raw(buffer.pointer(), stamp))
                })
            })
        }),
        route("guard", |first| {
            time(first, our_names, &mut |stamp| {
                let mut batch = bench.rig.map_all(ours.each_mut(), stream).unwrap();
                for mut view in batch.views() {
                    fill_frame!(filler, &mut view, stamp);
                }
                batch.unmap().unwrap();
            })
        }),
    ];
    interleave(bench.count(15), routes)
}
