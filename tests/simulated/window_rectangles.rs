//! `EXT_window_rectangles`, which NVIDIA's GL has and llvmpipe lacks, imitated in the loader.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, Interop, Route, RowOrder};
use glutin::display::GlDisplay;

use crate::support::gl::{self, DESKTOP, OwnContext};
use crate::support::{cuda, exclusive};

const INCLUSIVE: u32 = 0x8f10;
const EXCLUSIVE: u32 = 0x8f11;
const RECTANGLES: [[i32; 4]; 2] = [[1, 2, 3, 4], [5, 6, 7, 8]];

type GetString = extern "system" fn(u32, u32) -> *const c_char;
type GetInteger = extern "system" fn(u32, &mut i32);

thread_local! {
    static REAL: Cell<Option<(GetString, GetInteger)>> = const { Cell::new(None) };
    static SET: RefCell<Vec<(u32, Vec<[i32; 4]>)>> = RefCell::default();
}

extern "system" fn get_string(name: u32, index: u32) -> *const c_char {
    if index == 0 {
        c"GL_EXT_window_rectangles".as_ptr()
    } else {
        REAL.get().unwrap().0(name, index)
    }
}

extern "system" fn get_integer(name: u32, value: &mut i32) {
    match name {
        // WINDOW_RECTANGLE_MODE_EXT and NUM_WINDOW_RECTANGLES_EXT.
        0x8f13 => *value = INCLUSIVE as i32,
        0x8f15 => *value = RECTANGLES.len() as i32,
        _ => REAL.get().unwrap().1(name, value),
    }
}

extern "system" fn get_rectangle(name: u32, index: u32, value: &mut [i32; 4]) {
    // WINDOW_RECTANGLE_EXT.
    if name == 0x8f12 {
        *value = RECTANGLES[index as usize];
    }
}

unsafe extern "system" fn set_rectangles(mode: u32, count: i32, boxes: *const [i32; 4]) {
    let boxes = unsafe { std::slice::from_raw_parts(boxes, count as usize) }.to_vec();
    SET.with_borrow_mut(|calls| calls.push((mode, boxes)));
}

#[test]
fn window_rectangles_are_lifted_for_a_blit_and_put_back() {
    let _exclusive = exclusive();
    let context = OwnContext::new(DESKTOP);
    let real = |name: &CStr| context.display.get_proc_address(name);
    let loader = |name: &CStr| match name.to_bytes() {
        b"glGetStringi" => get_string as *const c_void,
        b"glGetIntegerv" => get_integer as *const c_void,
        b"glGetIntegeri_v" => get_rectangle as *const c_void,
        b"glWindowRectanglesEXT" => set_rectangles as *const c_void,
        _ => real(name),
    };
    unsafe {
        let calls = [real(c"glGetStringi"), real(c"glGetIntegerv")];
        REAL.set(Some((
            transmute::<*const c_void, GetString>(calls[0]),
            transmute::<*const c_void, GetInteger>(calls[1]),
        )));
        let interop = Interop::builder().cuda(cuda()).route(Route::HostCopy).build(loader).unwrap();
        let scene =
            gl::framebuffer(interop.gl(), &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 1, 1);
        let color = Attachment::color(scene, 0);
        let capture = || gl::capture::<Rgba8>(&interop, color, [1, 1], RowOrder::TopFirst).unwrap();
        // The first capture also measures the framebuffer.
        capture();
        let lifted_and_put_back = [(EXCLUSIVE, vec![]), (INCLUSIVE, RECTANGLES.to_vec())];
        let first = SET.take();
        assert!(!first.is_empty() && first.chunks(2).all(|pair| pair == lifted_and_put_back));
        capture();
        assert_eq!(SET.take(), lifted_and_put_back);
        assert_eq!(interop.gl().get_error(), 0);
    }
}
