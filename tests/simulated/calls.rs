use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl};
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::{ImageShape, RegisterFlags as Flags, Sampling};

use crate::fill;
use crate::support::driver::TestDriver;
use crate::support::gl::{DESKTOP, OwnContext};
use crate::support::{PATIENCE, cuda, eventually, exclusive, on_route};

const REGISTER: &str = "cuGraphicsGLRegisterBuffer";
const UNREGISTER: &str = "cuGraphicsUnregisterResource";
const MAP: &str = "cuGraphicsMapResources";
const UNMAP: &str = "cuGraphicsUnmapResources";
const TO_HOST: &str = "cuMemcpyDtoHAsync_v2";
const TO_DEVICE: &str = "cuMemcpyHtoDAsync_v2";

/// Also shows that a launch's stream is recognised: otherwise it would wait.
#[test]
fn a_steady_frame_is_one_map_and_one_unmap() {
    on_route("mapped", |rig| {
        let calls = [
            REGISTER,
            UNREGISTER,
            MAP,
            UNMAP,
            "cuMemAlloc_v2",
            TO_HOST,
            "cuEventRecord",
            "cuCtxSynchronize",
            "cuStreamSynchronize",
        ];
        let counts = TestDriver::get().count(calls, || {
            let mut buffer = rig.create_buffer::<u32>(64, Flags::NONE).unwrap();
            for frame in 0..100 {
                let mut mapped = buffer.map(&rig.stream).unwrap();
                fill!(rig.kernels, rig.stream, mapped, frame);
            }
        });
        assert_eq!(counts, [1, 1, 100, 100, 0, 0, 0, 0, 0]);
    });
}

#[test]
fn other_streams_are_waited_for_on_the_gpu_if_the_driver_can() {
    on_route("mapped", |rig| {
        let (driver, other) = (TestDriver::get(), cuda().new_stream().unwrap());
        let mut buffer = rig.create_buffer::<u32>(64, Flags::NONE).unwrap();
        let without_events = cuda_gl_interop::cuda_context(0).unwrap();
        unsafe { without_events.disable_event_tracking() };
        let unseen = without_events.new_stream().unwrap();
        for (stamp, other, is_tracked, is_old, expected) in [
            (1, &other, true, false, [0, 0]),
            (2, &other, false, false, [0, 0]),
            (3, &unseen, true, false, [0, 0]),
            (4, &unseen, false, false, [1, 0]),
            (5, &unseen, false, true, [1, 1]),
        ] {
            driver.fail(c"cuCtxRecordEvent", 0, is_old.into(), 801);
            let counts = driver.count(["cuCtxRecordEvent", "cuCtxSynchronize"], || {
                let mut mapped = buffer.map(&rig.stream).unwrap();
                if is_tracked {
                    mapped.track_stream(other).unwrap();
                }
                fill!(rig.kernels, other, mapped, stamp);
            });
            assert_eq!((counts, buffer.read().unwrap()[0]), (expected, stamp));
        }
    });
}

#[test]
fn sixty_four_textures_are_one_map_and_one_unmap() {
    on_route("mapped", |rig| {
        let create =
            |_| rig.create_image::<Rgba8>(ImageShape::texture_2d(256, 256), Flags::NONE).unwrap();
        let mut images: Vec<_> = (0..64).map(create).collect();
        assert_eq!(
            TestDriver::get()
                .count([MAP, UNMAP], || drop(rig.map_all(&mut images[..], &rig.stream).unwrap())),
            [1, 1]
        );
    });
}

#[test]
fn surface_and_texture_objects_last_for_one_mapping_even_if_the_array_keeps_its_handle() {
    for is_stable in [1, 0] {
        on_route("mapped", |rig| {
            TestDriver::get().set(c"stable_arrays", is_stable);
            let mut image =
                rig.create_image::<Rgba8>(ImageShape::texture_2d(4, 4), Flags::NONE).unwrap();
            let counts =
                TestDriver::get().count(["cuSurfObjectCreate", "cuTexObjectCreate"], || {
                    for _ in 0..5 {
                        let mapped = image.map(&rig.stream).unwrap();
                        (0..2).for_each(|_| {
                            _ = (
                                mapped.surface().unwrap(),
                                mapped.texture(Sampling::default()).unwrap(),
                            )
                        });
                    }
                });
            assert_eq!(counts, [5; 2]);
        });
    }
}

#[test]
fn host_copies_go_only_the_way_that_is_needed() {
    on_route("host-copy", |rig| {
        for (flags, writes, expected) in [
            (Flags::NONE, true, [1, 1]),
            (Flags::WRITE_DISCARD, true, [0, 1]),
            (Flags::NONE, false, [1, 0]),
        ] {
            let mut buffer = rig.create_buffer::<u32>(4, flags).unwrap();
            let mut image =
                rig.create_image::<Rgba8>(ImageShape::array_2d(4, 4, 9), flags).unwrap();
            let counts = TestDriver::get().count(
                [TO_DEVICE, TO_HOST, "cuMemcpy3DAsync_v2"],
                || match writes {
                    true => {
                        drop((buffer.map(&rig.stream).unwrap(), image.map(&rig.stream).unwrap()))
                    }
                    false => drop((
                        buffer.map_read(&rig.stream).unwrap(),
                        image.map_read(&rig.stream).unwrap(),
                    )),
                },
            );
            assert_eq!(counts, [expected[0], expected[1], expected[0] + expected[1]]);
        }
    });
}

#[test]
fn the_gl_end_of_a_channel_neither_waits_nor_queues_work() {
    for route in ["mapped", "host-copy"] {
        on_route(route, |rig| {
            let (mut sender, mut receiver) =
                cuda_to_gl::<u32, ()>(rig, 4, 4, ChannelOptions::new()).unwrap();
            let calls = [
                "cuStreamSynchronize",
                "cuEventSynchronize",
                "cuCtxSynchronize",
                "cuLaunchKernel",
                TO_HOST,
                TO_DEVICE,
            ];
            for _ in 0..10 {
                // If GL lagged, the ring would grow, which does wait.
                unsafe { rig.gl().finish() };
                sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
                assert_eq!(
                    TestDriver::get()
                        .count(calls, || eventually(|| receiver.try_recv().unwrap().map(drop))),
                    [0; 6]
                );
            }
        });
    }
}

#[test]
fn nothing_is_unregistered_in_the_wrong_context_or_twice() {
    let _exclusive = exclusive();
    let (driver, context) = (TestDriver::get(), OwnContext::new(DESKTOP));
    let interop = context.interop(&cuda_gl_interop::Interop::builder().cuda(cuda())).unwrap();
    let [elsewhere, nowhere, too_late] =
        [(); 3].map(|()| interop.create_buffer::<u8>(1, Flags::NONE).unwrap());
    let counts = driver.count([UNREGISTER], || {
        let other = OwnContext::new(DESKTOP);
        drop((elsewhere, other, nowhere));
    });
    assert_eq!(counts, [0]);
    context.make_current();
    assert_eq!(
        driver.count([UNREGISTER], || (0..3).for_each(|_| drop(too_late.read().unwrap()))),
        [2]
    );
    assert_eq!(driver.count([UNREGISTER], || drop((context, too_late, interop))), [0]);
}
