//! Conditional rendering that an occlusion query of the application's keeps from being detected.

use std::mem::transmute;

use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::IpcExport;
use cuda_gl_interop::{Attachment, Error, Interop, RegisterFlags as Flags, RowOrder};
use glutin::prelude::GlDisplay;

use crate::assert_error;
use crate::support::gl::{self, DESKTOP, OwnContext};
use crate::support::ipc::{Place, every, join, shape};
use crate::support::{PATIENCE, builder, cuda, exclusive, pattern};

/// What `prepare` draws is the last that GL does not drop.
fn while_all_is_dropped<T>(
    prepare: impl FnOnce(&glow::Context) -> T,
    test: impl FnOnce(&Interop, T),
) {
    let _exclusive = exclusive();
    let context = OwnContext::new(DESKTOP);
    unsafe {
        let load = |name: &_| context.display.get_proc_address(name);
        let gl = glow::Context::from_loader_function_cstr(load);
        let prepared = prepare(&gl);
        let [hidden, running] = [(); 2].map(|()| gl.create_query().unwrap());
        gl.begin_query(glow::SAMPLES_PASSED, hidden);
        gl.end_query(glow::SAMPLES_PASSED);
        gl.begin_query(glow::SAMPLES_PASSED, running);
        let interop = context.interop(&builder("shared")).unwrap();
        let begin: extern "system" fn(u32, u32) = transmute(load(c"glBeginConditionalRender"));
        begin(hidden.0.get(), glow::QUERY_WAIT);
        test(&interop, prepared);
    }
}

#[test]
fn no_copy_is_dropped() {
    const LEN: usize = 1 << 19;
    let publish_frames = |interop: &Interop, ()| {
        let stream = &cuda().new_stream().unwrap();
        let place = Place::new();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let mut buffer = interop.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        for stamp in 1..9 {
            buffer.write(0, &pattern(LEN, stamp)).unwrap();
            export.publish_buffer(&mut buffer, shape(LEN as u32, 1), stream, PATIENCE).unwrap();
            let frame = import.recv(stream, PATIENCE).unwrap();
            assert!(stream.clone_dtoh(&frame).unwrap() == pattern(LEN, stamp), "frame {stamp}");
        }
    };
    while_all_is_dropped(|_| (), publish_frames);
}

#[test]
fn a_capture_is_right_or_refused() {
    let white_scenes = |gl: &glow::Context| {
        [0, 4].map(|samples| {
            let scene =
                gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], samples, 2, 2);
            unsafe { gl.clear_buffer_f32_slice(glow::COLOR, 0, &[1.0; 4]) };
            Attachment::color(scene, 0)
        })
    };
    while_all_is_dropped(white_scenes, |interop, [plain, multisampled]| {
        for order in [RowOrder::BottomFirst, RowOrder::TopFirst] {
            assert_eq!(gl::capture::<Rgba8>(interop, plain, [2, 2], order).unwrap(), [[255; 4]; 4]);
            let refused = gl::capture::<Rgba8>(interop, multisampled, [2, 2], order);
            assert!(assert_error!(refused, Error::Unsupported(_)).contains("glEndQuery"));
        }
    });
}
