use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::{BufferTarget, Error, ImageShape, Reading, RegisterFlags as Flags, RowOrder};

use crate::support::{each_route, pattern};
use crate::{assert_error, fill};

#[test]
fn buffers_of_different_types_and_an_image_map_together() {
    each_route(|rig| {
        let mut words = rig.create_buffer::<u32>(6, Flags::WRITE_DISCARD).unwrap();
        let mut source = rig.create_buffer_from(&[[0.5f32, 1.5]], Flags::READ_ONLY).unwrap();
        let mut target = rig.create_buffer::<[f32; 2]>(1, Flags::NONE).unwrap();
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(3, 2), Flags::NONE).unwrap();

        let mut batch = rig
            .map_all((&mut words, Reading(&mut source), [&mut target], &mut image), &rig.stream)
            .unwrap();
        let (mut word_view, source_view, [mut target_view], image_view) = batch.views();
        fill!(rig.kernels, rig.stream, word_view, 4, 200);
        rig.stream.memcpy_dtod(&source_view, &mut target_view).unwrap();
        image_view.copy_from(&word_view, RowOrder::BottomFirst).unwrap();
        batch.unmap().unwrap();

        assert_eq!(words.read().unwrap(), pattern(6, 4));
        assert_eq!(target.read().unwrap(), [[0.5, 1.5]]);
        assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), pattern(6, 4));
    });
}

#[test]
fn a_batch_maps_all_or_none_and_survives_being_forgotten() {
    each_route(|rig| {
        let mut buffers: Vec<_> =
            (1..=8).map(|len| rig.create_buffer::<u32>(len, Flags::NONE).unwrap()).collect();
        std::mem::forget(buffers[5].bind(BufferTarget::Uniform).unwrap());
        assert_error!(rig.map_all(&mut buffers[..], &rig.stream), Error::StillBound { .. });
        drop(buffers[5].bind(BufferTarget::Uniform).unwrap());
        rig.map_all(&mut buffers[..0], &rig.stream).unwrap().unmap().unwrap();

        for stamp in [1, 2] {
            let mut batch = rig.map_all(&mut buffers[..], &rig.stream).unwrap();
            for mut view in batch.views() {
                fill!(rig.kernels, rig.stream, view, stamp);
            }
            if stamp == 1 {
                std::mem::forget(batch)
            } else {
                drop(batch)
            }
            buffers.iter().for_each(|buffer| {
                assert_eq!(buffer.read().unwrap(), pattern(buffer.len(), stamp))
            });
        }
    });
}
