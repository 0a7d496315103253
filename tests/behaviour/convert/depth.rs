//! Metric depth, against the projection matrices themselves.

use cuda_gl_interop::convert::{Axes, Conversion, Converter, Projection};
use cuda_gl_interop::format::{R16, R32F};
use cuda_gl_interop::{Scalar, TensorLayout};

use super::TOP;
use crate::support::{cuda, each_route};

/// Normalised device depth from −1 to 1, as `glFrustum` and `glOrtho` give it.
fn device_depth(is_perspective: bool, near: f64, far: f64, distance: f64) -> f64 {
    match is_perspective {
        true if far.is_infinite() => 1.0 - 2.0 * near / distance,
        true => ((far + near) * distance - 2.0 * far * near) / (far - near) / distance,
        false => (2.0 * distance - far - near) / (far - near),
    }
}

#[test]
fn a_float_depth_buffer_gives_the_distance() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        let layout = TensorLayout::new(Scalar::F32, &[1, 33]).unwrap();
        // Ordinary float depth itself holds only about four decades to 0.1%.
        for (is_perspective, is_reversed, least, [near, far, farthest]) in [
            (true, false, 0.0, [0.125, 1000.0, 1000.0]),
            (true, false, 0.0, [0.125, f64::INFINITY, 1000.0]),
            (true, true, 0.0, [0.125, 1e6, 1e6]),
            (true, true, 0.0, [0.125, f64::INFINITY, 1e12]),
            (true, true, 0.5, [0.125, 500.0, 500.0]),
            (false, false, 0.0, [0.125, 1e6, 1e6]),
            (false, true, 0.0, [0.125, 1000.0, 1000.0]),
            (false, false, 0.5, [0.125, 500.0, 500.0]),
        ] {
            let distances: Vec<f64> =
                (0..33).map(|i| near * (farthest / near).powf(f64::from(i) / 32.0)).collect();
            let stored = distances.iter().map(|&distance| {
                let depth = device_depth(is_perspective, near, far, distance);
                (least + (1.0 - least) * (0.5 + if is_reversed { -0.5 } else { 0.5 } * depth))
                    as f32
            });
            let pixels = stream.clone_htod(&stored.collect::<Vec<_>>()).unwrap();
            let new =
                if is_perspective { Projection::perspective } else { Projection::orthographic };
            let projection = new(near as f32, far as f32).with_range(least as f32, 1.0);
            let projection = if is_reversed { projection.reversed() } else { projection };
            let conversion = Conversion::new(Axes::Hw).with_metric_depth(projection);
            let mut metres = stream.alloc_zeros::<f32>(33).unwrap();
            converter
                .to_tensor((&pixels, R32F, (33, 1), TOP), &mut metres, &layout, &conversion, stream)
                .unwrap();
            for (got, wanted) in stream.clone_dtoh(&metres).unwrap().into_iter().zip(distances) {
                assert!(
                    (f64::from(got) / wanted - 1.0).abs() < 1e-3,
                    "{projection:?}: {got}, not {wanted}"
                );
            }
        }
    });
}

#[test]
fn normalised_depth_gives_millimetres_and_the_sky_saturates() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        let pixels = stream.clone_htod(&[0u16, 0x5555, 0xcccc, 0xffff]).unwrap();
        let layout = TensorLayout::new(Scalar::U16, &[2, 2]).unwrap();
        let projection = Projection::perspective(0.5, f32::INFINITY);
        let conversion =
            Conversion::new(Axes::Hw).with_metric_depth(projection).with_scale([1000.0; 4]);
        let mut tensor = stream.alloc_zeros::<u16>(4).unwrap();
        converter
            .to_tensor((&pixels, R16, (2, 2), TOP), &mut tensor, &layout, &conversion, stream)
            .unwrap();
        assert_eq!(stream.clone_dtoh(&tensor).unwrap(), [500, 750, 2500, 65_535]);
    });
}

#[test]
fn distances_go_into_a_depth_buffer_as_the_matrix_would_put_them() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let stream = &rig.stream;
        let millimetres = [500.0, 800.0, 2500.0, 99_000.0, 100.0, 0.0, f32::INFINITY, f32::NAN];
        let tensor = stream.clone_htod(&millimetres).unwrap();
        let layout = TensorLayout::new(Scalar::F32, &[1, 8]).unwrap();
        for (is_perspective, is_reversed) in [(true, false), (true, true), (false, false)] {
            let new =
                if is_perspective { Projection::perspective } else { Projection::orthographic };
            let projection = if is_reversed { new(0.5, 50.0).reversed() } else { new(0.5, 50.0) };
            let conversion =
                Conversion::default().with_metric_depth(projection).with_scale([1000.0; 4]);
            let mut pixels = stream.alloc_zeros::<f32>(8).unwrap();
            let target = (&mut pixels, R32F, (8, 1), TOP);
            converter.from_tensor(&tensor, &layout, target, &conversion, stream).unwrap();

            let clamped = [0.5, 0.8, 2.5, 50.0, 0.5, 0.5, 50.0, 50.0];
            for (got, distance) in stream.clone_dtoh(&pixels).unwrap().into_iter().zip(clamped) {
                let depth = device_depth(is_perspective, 0.5, 50.0, distance);
                let wanted = 0.5 + if is_reversed { -0.5 } else { 0.5 } * depth;
                assert!(
                    (f64::from(got) - wanted).abs() < 2e-7,
                    "{projection:?}: {got}, not {wanted}"
                );
            }
        }
    });
}
