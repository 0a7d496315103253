//! A tensor that does not fit its image is refused before anything is written.

use cuda_gl_interop::Scalar::{Bool, F32, U8};
use cuda_gl_interop::convert::{Axes, Conversion, Converter, Projection};
use cuda_gl_interop::format::{Rgba8, Rgba8Ui};
use cuda_gl_interop::{Error, Region, TensorLayout};

use super::TOP;
use crate::assert_error;
use crate::support::{cuda, each_route};

macro_rules! assert_invalid {
    ($result:expr, $argument:literal) => {
        assert_error!($result, Error::InvalidArgument { argument: $argument, .. })
    };
}

#[test]
fn a_tensor_that_does_not_fit_is_refused() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        let mut pixels = stream.clone_htod(&[[9u8; 4]; 8]).unwrap();
        let mut tensor = stream.alloc_zeros::<u8>(100).unwrap();
        let new = |scalar, shape: &[usize]| TensorLayout::new(scalar, shape).unwrap();
        let strided = |strides: &[isize]| TensorLayout::strided(U8, &[2, 4], strides).unwrap();
        let (grey, hw, hwc) =
            (new(U8, &[2, 4]), Conversion::new(Axes::Hw), Conversion::new(Axes::Hwc));
        let depth = |near, far| hw.with_metric_depth(Projection::perspective(near, far));
        let image = (&pixels, Rgba8, (4, 2), TOP);
        let mut convert =
            |layout, how| converter.to_tensor(image, &mut tensor, &layout, &how, stream);

        assert!(assert_invalid!(convert(new(U8, &[4, 2]), hw), "layout").contains("H = 2, W = 4"));
        assert_invalid!(convert(grey, hwc), "layout");
        assert_invalid!(convert(new(U8, &[2, 4, 5]), hwc), "layout");
        assert_invalid!(convert(new(U8, &[1, 2]), hw.with_tiles(2, 2)), "layout");
        assert_invalid!(convert(new(Bool, &[2, 4]), hw.with_offset([-0.5; 4])), "conversion");
        assert_invalid!(convert(grey, hw.with_scale([2.0; 4])), "conversion");
        assert_invalid!(convert(strided(&[3, 1]), hw), "layout");
        assert_invalid!(convert(strided(&[0, 1]), hw), "layout");
        assert_invalid!(convert(strided(&[97, 1]), hw), "target");
        assert_invalid!(convert(grey, hw.with_tiles(3, 1)), "tiles");
        assert_invalid!(convert(grey, hw.with_tiles(0, 1)), "tiles");
        assert_invalid!(convert(grey, hw.with_region(Region::new(1, 0, 4, 2))), "region");
        assert_invalid!(convert(grey, hw.with_region(Region::new(0, u32::MAX, 4, 2))), "region");
        assert_error!(convert(grey, hw.with_region(Region::new(0, 0, 0, 2))), Error::ZeroSize);
        assert_invalid!(convert(grey, hw.with_bgr()), "conversion");
        assert_invalid!(convert(grey, hw.with_scale([0.0; 4])), "conversion");
        assert_invalid!(convert(grey, hw.with_offset([f32::NAN; 4])), "conversion");
        let colour_depth = hwc.with_metric_depth(Projection::orthographic(0.0, 1.0));
        assert_invalid!(convert(new(U8, &[2, 4, 3]), colour_depth), "conversion");
        for [near, far] in [[0.0, 1.0], [2.0, 1.0], [f32::NAN, 1.0]] {
            assert_invalid!(convert(grey, depth(near, far)), "projection");
        }
        let endless = hw.with_metric_depth(Projection::orthographic(0.0, f32::INFINITY));
        assert_invalid!(convert(grey, endless), "projection");

        let floats = new(F32, &[2, 4]);
        assert_invalid!(
            converter.to_tensor(image, &mut tensor.slice_mut(2..), &floats, &hw, stream),
            "layout"
        );
        let (ids, short) = ((&pixels, Rgba8Ui, (4, 2), TOP), (&pixels, Rgba8, (4, 3), TOP));
        assert_invalid!(
            converter.to_tensor(ids, &mut tensor, &grey, &depth(1.0, 2.0), stream),
            "conversion"
        );
        assert_invalid!(
            converter.to_tensor(short, &mut tensor, &new(U8, &[3, 4]), &hw, stream),
            "pixels"
        );
        let narrow = (&pixels, Rgba8, (2, 2), TOP);
        assert_invalid!(
            converter.to_tensor(narrow, &mut tensor, &new(U8, &[2, 2]), &hw, stream),
            "pixels"
        );
        let mut back = |layout, how| {
            converter.from_tensor(&tensor, &layout, (&mut pixels, Rgba8, (4, 2), TOP), &how, stream)
        };
        assert_invalid!(back(grey, depth(2.0, 1.0)), "projection");
        assert_invalid!(back(strided(&[97, 1]), hw), "source");
        assert_eq!(stream.clone_dtoh(&tensor).unwrap(), [0; 100]);
        assert_eq!(stream.clone_dtoh(&pixels).unwrap(), [[9; 4]; 8]);

        // A tensor that is only read may repeat itself.
        let image = (&mut pixels, Rgba8, (4, 2), TOP);
        converter.from_tensor(&tensor, &strided(&[0, 0]), image, &hw, stream).unwrap();
        assert_eq!(stream.clone_dtoh(&pixels).unwrap(), [[0, 0, 0, 255]; 8]);
    });
}
