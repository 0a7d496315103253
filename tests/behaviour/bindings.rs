//! Guards that overlap, or are forgotten.

use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{BufferTarget, Error, ImageShape, RegisterFlags as Flags, format::Rgba8};

use crate::assert_error;
use crate::support::each_route;

#[test]
fn a_buffer_stays_bound_until_its_newest_guard_is_dropped() {
    each_route(|rig| {
        let bound_name =
            || unsafe { rig.gl().get_parameter_i32(glow::ARRAY_BUFFER_BINDING) } as u32;
        let buffer = rig.create_buffer::<u8>(1, Flags::NONE).unwrap();
        let [old, new] = [(); 2].map(|()| buffer.bind(BufferTarget::Array).unwrap());
        drop(old);
        assert_eq!(bound_name(), buffer.gl_name());
        drop(new);
        assert_eq!(bound_name(), 0);
        std::mem::forget(buffer.bind(BufferTarget::Array).unwrap());
        drop(buffer.bind(BufferTarget::Array).unwrap());
        assert_eq!(bound_name(), 0);
    });
}

#[test]
fn a_forgotten_guard_on_any_texture_unit_stops_the_map() {
    each_route(|rig| unsafe {
        let shape = ImageShape::texture_2d(1, 1);
        let mut image = rig.create_image::<Rgba8>(shape, Flags::NONE).unwrap();
        std::mem::forget(image.bind(3).unwrap());
        drop(image.bind(4).unwrap());
        assert_error!(image.map(&rig.stream), Error::StillBound { .. });

        rig.gl().active_texture(glow::TEXTURE3);
        rig.gl().bind_texture(glow::TEXTURE_2D, None);
        image.map(&rig.stream).unwrap().unmap().unwrap();
        drop(image.bind(3).unwrap());
        image.map(&rig.stream).unwrap().unmap().unwrap();
    });
}
