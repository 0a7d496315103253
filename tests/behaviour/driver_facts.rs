//! The codes that the real driver gives for mistakes, checked against whichever driver is loaded.

use std::ptr::null_mut;

use cuda_gl_interop::glow;

use crate::support::{Rig, cuda, exclusive, gl, on_route, raw};

/// A failed unregister leaves a real handle unusable, so each mistake gets a registration of its
/// own, and some are leaked.
#[test]
fn mistakes_with_buffers() {
    let _exclusive = exclusive();
    let (rig, stream) = (Rig::new("mapped"), null_mut());
    cuda().bind_to_thread().unwrap();
    unsafe {
        let register = |name: glow::Buffer| {
            let mut resource = null_mut();
            assert_eq!(raw::register_buffer(&mut resource, name.0.get(), 0), 0);
            resource
        };
        let new_buffer = || gl::buffer(rig.gl(), &[0; 64]);
        let (mut pointer, mut bytes) = (0, 0);
        assert_eq!(raw::register_buffer(&mut null_mut(), 4321, 0), 400);
        assert_eq!(raw::register_buffer(&mut null_mut(), gl::buffer(rig.gl(), &[]).0.get(), 0), 2);
        assert_eq!(raw::pointer(&mut pointer, &mut bytes, register(new_buffer())), 211);
        assert_eq!(raw::unmap(1, &register(new_buffer()), stream), 211);

        let twice = new_buffer();
        assert_ne!(register(twice), register(twice));

        let resized = new_buffer();
        let resource = register(resized);
        gl::respecify(rig.gl(), resized, &[0; 128]);
        assert_eq!(raw::map(1, &resource, stream), 0);
        assert_eq!((raw::pointer(&mut pointer, &mut bytes, resource), bytes), (0, 64));
        assert_eq!(raw::ipc_handle(&mut [0; 64], pointer), 1);
        assert_eq!(raw::map(1, &resource, stream), 208);
        assert_eq!(raw::unregister(resource), 208);

        let (name, [one, two]) =
            (new_buffer().0.get(), [(); 2].map(|()| register(new_buffer()) as usize));
        let on_worker = std::thread::spawn(move || {
            cuda().bind_to_thread().unwrap();
            [
                raw::register_buffer(&mut null_mut(), name, 0),
                raw::map(1, &(one as _), null_mut()),
                raw::unregister(two as _),
            ]
        });
        assert_eq!(on_worker.join().unwrap(), [1, 219, 219]);
    }
}

#[test]
fn formats_that_register() {
    use glow::*;
    on_route("mapped", |rig| unsafe {
        cuda().bind_to_thread().unwrap();
        let works = [R8, SRGB8_ALPHA8, RGBA16, RG16F, RGBA32F, R32UI, RGBA32I, RGB8, RGB32F]
            .map(|format| (format, 0));
        let refused =
            [RGBA8_SNORM, RGB16F, RGB10_A2, R11F_G11F_B10F, DEPTH_COMPONENT24, DEPTH24_STENCIL8]
                .map(|format| (format, 1));
        for (format, code) in works.into_iter().chain(refused) {
            let (mut resource, name) = (null_mut(), gl::texture(rig.gl(), format, 8, 8).0.get());
            assert_eq!(
                raw::register_image(&mut resource, name, TEXTURE_2D, 0),
                code,
                "{format:#x}"
            );
            assert!(code != 0 || raw::unregister(resource) == 0);
        }
    });
}
