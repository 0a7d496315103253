//! The order of the crate's own GL calls, which Mesa would forgive and a GPU may not.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_void};

use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{
    self, BUFFER_UPDATE_BARRIER_BIT, FRAMEBUFFER_BARRIER_BIT, HasContext, PIXEL_BUFFER_BARRIER_BIT,
    TEXTURE_UPDATE_BARRIER_BIT,
};
use cuda_gl_interop::{Attachment, ImageShape, Interop, RegisterFlags as Flags, Route, RowOrder};
use glutin::display::GlDisplay;

use crate::support::gl::{self, DESKTOP, OwnContext};
use crate::support::{Rig, each_route};

thread_local! {
    static REAL: RefCell<HashMap<&'static str, *const c_void>> = RefCell::default();
    /// Each call's name and first argument.
    static CALLS: RefCell<Vec<(&'static str, usize)>> = RefCell::default();
}

macro_rules! recorded {
    ($($name:ident($($argument:ident)*))*) => {
        /// Puts a recorder in front of some functions. Every argument is passed on as a whole word.
        fn recording(name: &CStr, real: *const c_void) -> *const c_void {
            $(if name.to_str() == Ok(stringify!($name)) {
                extern "system" fn record($($argument: usize),*) {
                    CALLS.with_borrow_mut(|calls| calls.push((stringify!($name), [$($argument,)* 0][0])));
                    let real = REAL.with_borrow(|real| real[stringify!($name)]);
                    unsafe { std::mem::transmute::<*const c_void, extern "system" fn($($argument: usize),*)>(real)($($argument),*) }
                }
                REAL.with_borrow_mut(|all| all.insert(stringify!($name), real));
                return record as *const c_void;
            })*
            real
        }
    };
}

recorded! {
    glMemoryBarrier(a) glFinish() glBufferSubData(a b c d) glGetBufferSubData(a b c d) glCopyBufferSubData(a b c d e)
    glReadPixels(a b c d e f g) glTexSubImage2D(a b c d e f g h i) glBlitFramebuffer(a b c d e f g h i j)
}

fn with_recorder(test: impl Fn(&Interop, &Rig)) {
    each_route(|rig| {
        let context = OwnContext::new(DESKTOP);
        let loader = |name: &CStr| recording(name, context.display.get_proc_address(name));
        test(&unsafe { rig.builder.clone().build(loader) }.unwrap(), rig);
        drop(context);
        rig.context.make_current().unwrap();
    });
}

fn calls_in<R>(action: impl FnOnce() -> cuda_gl_interop::Result<R>) -> Vec<(&'static str, usize)> {
    CALLS.take();
    action().unwrap();
    CALLS.take()
}

#[test]
fn a_barrier_comes_before_each_read_and_write() {
    with_recorder(|interop, rig| {
        let has_barriers =
            interop.gl().supported_extensions().contains("GL_ARB_shader_image_load_store");
        let check = |calls: Vec<(&str, usize)>| {
            assert!(!calls.is_empty() || interop.route() == Route::Mapped);
            let mut passed = 0;
            for &(name, first) in &calls {
                let needed = match name {
                    "glMemoryBarrier" => {
                        assert!(has_barriers);
                        passed |= first as u32;
                        continue;
                    }
                    "glFinish" => continue,
                    "glReadPixels" => FRAMEBUFFER_BARRIER_BIT | PIXEL_BUFFER_BARRIER_BIT,
                    "glTexSubImage2D" => TEXTURE_UPDATE_BARRIER_BIT,
                    "glBlitFramebuffer" => FRAMEBUFFER_BARRIER_BIT,
                    _ => BUFFER_UPDATE_BARRIER_BIT,
                };
                assert!(passed & needed == needed || !has_barriers, "{name} in {calls:?}");
            }
        };
        let order = RowOrder::TopFirst;
        let mut buffer = interop.create_buffer::<u8>(2 << 20, Flags::NONE).unwrap();
        check(calls_in(|| buffer.read()));
        check(calls_in(|| buffer.write(0, &[1])));
        let mapped = buffer.map(&rig.stream).unwrap();
        let unmapping = calls_in(|| mapped.unmap());
        if interop.route() == Route::Mapped {
            // GL copies out one byte, whose value nobody reads.
            assert_eq!(unmapping, [("glCopyBufferSubData", glow::COPY_READ_BUFFER as usize)]);
        } else {
            check(unmapping);
        }
        check(calls_in(|| buffer.resize(4)));
        let mut image =
            interop.create_image::<Rgba8>(ImageShape::texture_2d(1, 1), Flags::NONE).unwrap();
        check(calls_in(|| image.read(0, 0, order)));
        check(calls_in(|| image.write(0, 0, &[[1; 4]], order)));
        let scene =
            gl::framebuffer(interop.gl(), &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 1, 1);
        let mut capture = interop.create_capture::<Rgba8>(1, 1).unwrap();
        check(calls_in(|| capture.pack(Attachment::color(scene, 0), order)));
    });
}

/// NVIDIA's `glBufferSubData` can overtake a copy into the same buffer.
#[test]
fn no_direct_write_follows_a_queued_copy() {
    with_recorder(|interop, rig| {
        for len in [4, 2 << 20] {
            let calls = calls_in(|| {
                let mut buffer = interop.create_buffer::<u8>(len, Flags::WRITE_DISCARD)?;
                buffer.map(&rig.stream)?.unmap()?;
                buffer.resize(len + 1)?;
                buffer.map(&rig.stream)?.unmap()
            });
            let names: Vec<_> =
                calls.iter().map(|call| call.0).filter(|&name| name != "glMemoryBarrier").collect();
            assert!(
                !names.windows(2).any(|pair| pair == ["glCopyBufferSubData", "glBufferSubData"]),
                "{names:?}"
            );
        }
    });
}

/// Only a copy out of a buffer keeps the application's next `glBufferSubData` behind our write.
#[test]
fn a_queued_write_ends_with_a_copy_out() {
    with_recorder(|interop, _| {
        let mut buffer = interop.create_buffer::<u8>(4, Flags::NONE).unwrap();
        let calls = calls_in(|| buffer.write(1, &[7]));
        let copies = calls.iter().filter(|call| call.0 == "glCopyBufferSubData");
        assert_eq!(copies.count(), 2);
        assert_eq!(buffer.read().unwrap(), [0, 7, 0, 0]);
    });
}

/// GL may convert the pixels on the CPU, which does not wait for the unmap by itself.
#[test]
fn a_copy_out_comes_before_an_upload_that_converts() {
    with_recorder(|interop, rig| {
        let texture = gl::texture(interop.gl(), glow::RGB10_A2, 2, 2);
        let mut image = unsafe { interop.adopt_untyped_image(texture, None, Flags::NONE) }.unwrap();
        let pixels = rig.stream.clone_htod(&[u16::MAX; 16]).unwrap();
        let mapped = image.map(&rig.stream).unwrap();
        mapped.copy_region_from(mapped.region(), &pixels, 16, RowOrder::TopFirst).unwrap();
        let calls = calls_in(|| mapped.unmap());
        let names: Vec<_> =
            calls.iter().map(|call| call.0).filter(|&name| name != "glMemoryBarrier").collect();
        match interop.route() {
            Route::Mapped => assert_eq!(names, ["glCopyBufferSubData", "glTexSubImage2D"]),
            _ => assert_eq!(names, ["glTexSubImage2D"]),
        }
    });
}
