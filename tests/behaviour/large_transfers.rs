//! A driver sends large transfers another way than small ones. They must still keep their order.

use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::{
    ImageShape, RegisterFlags as Flags, RegisteredBuffer, RegisteredImage, RowOrder,
};

use crate::fill;
use crate::support::kernels::{STEP, tiled};
use crate::support::{Rig, each_route, pattern};

const SIDE: u32 = 1024;
const LEN: usize = (SIDE * SIDE) as usize;
const LATE: u32 = 30_000;
const ORDER: RowOrder = RowOrder::BottomFirst;

fn fill_late(rig: &Rig, buffer: &mut RegisteredBuffer<u32>, stamp: u32) {
    let mut mapped = buffer.map(&rig.stream).unwrap();
    fill!(rig.kernels, rig.stream, mapped, stamp, LATE);
}

#[test]
fn with_a_buffer() {
    each_route(|rig| {
        let through_cuda = |buffer: &mut RegisteredBuffer<u32>| {
            rig.stream.clone_dtoh(&buffer.map_read(&rig.stream).unwrap()).unwrap()
        };
        let mut buffer = rig.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        buffer.write(LEN - 1, &[9]).unwrap();
        assert_eq!(through_cuda(&mut buffer)[LEN - 2..], [0, 9], "a write overtook the zeroing");
        for (stamp, written) in [(1, 1), (2, LEN / 2), (3, LEN)] {
            fill_late(rig, &mut buffer, stamp);
            buffer.write(LEN - written, &vec![9; written]).unwrap();
            let expected = [pattern(LEN - written, stamp), vec![9; written]].concat();
            assert!(
                through_cuda(&mut buffer) == expected,
                "a write of {written} overtook a kernel"
            );
        }
        for stamp in 4..8 {
            fill_late(rig, &mut buffer, stamp);
            assert!(buffer.read().unwrap() == pattern(LEN, stamp), "a read overtook a kernel");
        }
        fill_late(rig, &mut buffer, 8);
        buffer.resize(LEN + 1).unwrap();
        assert!(
            through_cuda(&mut buffer) == [pattern(LEN, 8), vec![0]].concat(),
            "a resize overtook a kernel"
        );
    });
}

#[test]
fn a_new_buffer_of_any_size_is_zeroed() {
    each_route(|rig| {
        for len in [1, 65_536, 65_537, 3 * LEN + 5] {
            // So that the next may get memory that is not zero already.
            drop(rig.create_buffer_from(&vec![0xffu8; len], Flags::NONE).unwrap());
            let mut buffer = rig.create_buffer::<u8>(len, Flags::NONE).unwrap();
            assert!(
                rig.stream.clone_dtoh(&buffer.map_read(&rig.stream).unwrap()).unwrap()
                    == vec![0; len]
            );
        }
    });
}

fn paint_late(rig: &Rig, image: &mut RegisteredImage<R32Ui>, stamp: u32) {
    let (mapped, kernel) = (image.map(&rig.stream).unwrap(), rig.kernels.get("fill_surface"));
    let (surface, mut launch) = (mapped.surface().unwrap(), rig.stream.launch_builder(&kernel));
    rig.kernels.spin(&rig.stream, LATE);
    launch.arg(&surface).arg(&SIDE).arg(&SIDE).arg(&stamp).arg(&STEP);
    unsafe { launch.launch(tiled(SIDE, SIDE)) }.unwrap();
}

#[test]
fn with_an_image() {
    each_route(|rig| {
        let mut pixels = rig.stream.alloc_zeros::<u32>(LEN).unwrap();
        for shape in [ImageShape::texture_2d(SIDE, SIDE), ImageShape::renderbuffer(SIDE, SIDE)] {
            let mut image = rig.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
            for stamp in 0..3 {
                if stamp > 0 {
                    paint_late(rig, &mut image, stamp);
                    assert!(
                        image.read(0, 0, ORDER).unwrap() == pattern(LEN, stamp),
                        "a read overtook a kernel"
                    );
                    paint_late(rig, &mut image, 100);
                }
                image.write(0, 0, &pattern(LEN, !stamp), ORDER).unwrap();
                image.map_read(&rig.stream).unwrap().copy_to(&mut pixels, ORDER).unwrap();
                assert!(
                    rig.stream.clone_dtoh(&pixels).unwrap() == pattern(LEN, !stamp),
                    "write {stamp} overtook"
                );
            }
        }
    });
}
