//! Shared images on a driver that lays them out wrongly, or fails.

use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::{ImageShape, Result, Route, RowOrder, TargetParts};

use crate::support::driver::TestDriver;
use crate::support::{Rig, on_route};

/// Returns the route that it took.
fn round_trip(rig: &Rig, shape: ImageShape) -> Result<Route> {
    let mut image = rig.create_shared_image::<R32Ui>(shape)?;
    let words = rig.stream.clone_htod(&[1, 2, 3, 4]).unwrap();
    image.for_cuda(&rig.stream)?.copy_from(&words, RowOrder::BottomFirst)?;
    assert_eq!(image.for_gl()?.read(0, 0, RowOrder::BottomFirst)?, [1, 2, 3, 4]);
    Ok(image.route())
}

#[test]
fn a_shape_that_fails_its_proof_is_mapped_and_others_are_still_shared() {
    for setting in [c"scrambled_images", c"no_refresh"] {
        on_route("shared", |rig| {
            let (driver, shape) = (TestDriver::get(), ImageShape::texture_2d(2, 2));
            driver.set(setting, 1);
            assert_eq!(round_trip(rig, shape).unwrap(), Route::Mapped);
            let target = rig.create_render_target::<R32Ui>(shape, TargetParts::DEPTH);
            assert_eq!(target.unwrap().route(), Route::Mapped);
            driver.set(setting, 0);
            assert_eq!(round_trip(rig, ImageShape::texture_2d(4, 1)).unwrap(), Route::Shared);
        });
    }
}

#[test]
fn a_shortage_is_an_error_that_rules_nothing_out_and_an_old_driver_maps() {
    on_route("shared", |rig| {
        let (driver, shape) = (TestDriver::get(), ImageShape::texture_2d(2, 2));
        for call in
            [c"cuMemCreate", c"cuImportExternalMemory", c"cuExternalMemoryGetMappedMipmappedArray"]
        {
            driver.fail(call, 0, 1, 2);
            assert!(round_trip(rig, shape).is_err(), "{call:?}");
        }
        assert_eq!(round_trip(rig, shape).unwrap(), Route::Shared);
        driver.fail(c"cuMipmappedArrayGetMemoryRequirements", 0, 1, 801);
        assert_eq!(round_trip(rig, ImageShape::texture_2d(4, 1)).unwrap(), Route::Mapped);
    });
}

#[test]
fn a_target_of_three_parts_is_mapped_with_one_call() {
    on_route("mapped", |rig| {
        let shape = ImageShape::array_2d(2, 2, 3);
        let mut target = rig.create_render_target::<R32Ui>(shape, TargetParts::all()).unwrap();
        let frame = || {
            drop(target.for_cuda(&rig.stream).unwrap());
            target.framebuffer(0).unwrap();
        };
        let calls = ["cuGraphicsMapResources", "cuGraphicsUnmapResources"];
        assert_eq!(TestDriver::get().count(calls, frame), [1, 1]);
    });
}
