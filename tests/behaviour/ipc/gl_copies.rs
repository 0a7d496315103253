//! `publish_buffer` and `publish_capture`, which GL copies for once a slot has been tried.

use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{self, COPY_WRITE_BUFFER, HasContext};
use cuda_gl_interop::ipc::{IpcExport, IpcImport};
use cuda_gl_interop::{Attachment, Element, RegisterFlags as Flags, RowOrder};

use crate::support::ipc::{Place, every, join, shape};
use crate::support::{PATIENCE, Rig, cuda, each_channel_route, gl, pattern};

/// Enough frames for each of two slots to be tried, and then used twice.
const FRAMES: u8 = 8;

fn next<T: Element + cuda_gl_interop::cudarc::driver::DeviceRepr>(
    rig: &Rig,
    import: &mut IpcImport<T>,
) -> Vec<T> {
    rig.stream.clone_dtoh(&import.recv(&rig.stream, PATIENCE).unwrap()).unwrap()
}

fn bytes(len: usize, stamp: u8) -> Vec<u8> {
    let words = pattern(len.div_ceil(4), stamp.into());
    words.into_iter().flat_map(u32::to_le_bytes).take(len).collect()
}

#[test]
fn a_frame_has_what_the_buffer_had_at_the_call() {
    each_channel_route(|rig| unsafe {
        let gl = rig.gl();
        for len in [1, 17, 4096, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, (3 << 20) + 5] {
            let place = Place::new();
            let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
            let mut import = join(&export, &place);
            let name = gl::buffer(gl, &bytes(len, 0));
            let mut buffer = rig.adopt_buffer::<u8>(name, Flags::NONE).unwrap();
            gl.bind_buffer(COPY_WRITE_BUFFER, Some(name));
            let state = gl::state(gl);
            for stamp in 0..FRAMES {
                let shape = shape(len as u32, 1);
                let later = bytes(len, stamp + 1);
                export.publish_buffer(&mut buffer, shape, &rig.stream, PATIENCE).unwrap();
                gl.buffer_sub_data_u8_slice(COPY_WRITE_BUFFER, 0, &later);
                assert!(next(rig, &mut import) == bytes(len, stamp), "{len} bytes, {stamp}");
            }
            assert_eq!(gl::state(gl), state);
            drop(buffer);
            gl.delete_buffer(name);
        }
    });
}

#[test]
fn a_frame_has_what_gl_drew_before_the_call() {
    each_channel_route(|rig| unsafe {
        let gl = rig.gl();
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let scene = gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 701, 401);
        let color = Attachment::color(scene, 0);
        let mut capture = rig.create_capture::<Rgba8>(701, 401).unwrap();
        for first in (0..FRAMES).step_by(2) {
            for code in [first, first + 1] {
                gl.clear_buffer_f32_slice(glow::COLOR, 0, &[f32::from(code) / 255.0; 4]);
                let order = RowOrder::TopFirst;
                export.publish_capture(&mut capture, color, order, &rig.stream, PATIENCE).unwrap();
            }
            for code in [first, first + 1] {
                assert!(next(rig, &mut import) == vec![[code; 4]; 701 * 401], "{code}");
            }
        }
    });
}
