//! A WGL context on a window that is never shown.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::fmt::Display;
use std::io;
use std::ptr::{null, null_mut};

use libloading::Library;
use windows_sys::Win32::Foundation::HWND;
use windows_sys::Win32::Graphics::Gdi::{GetDC, HDC};
use windows_sys::Win32::Graphics::OpenGL::{
    ChoosePixelFormat, HGLRC, PFD_DRAW_TO_WINDOW, PFD_SUPPORT_OPENGL, PIXELFORMATDESCRIPTOR,
    SetPixelFormat, wglCreateContext, wglDeleteContext, wglGetCurrentContext, wglGetProcAddress,
    wglMakeCurrent,
};
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::UI::WindowsAndMessaging::{
    CS_OWNDC, CreateWindowExW, DefWindowProcW, DestroyWindow, RegisterClassW, WNDCLASSW,
    WS_CLIPCHILDREN, WS_CLIPSIBLINGS, WS_POPUP,
};
use windows_sys::w;

use super::system::{check_gl_driver, gl_function, open_loaded};
use crate::error::{Error, Result};
use crate::sys::context_kind::{ContextKind, DESKTOP_VERSIONS};

/// A new context replaces whichever one is current.
pub(crate) fn check_thread_is_free() -> Result<()> {
    Ok(())
}

pub(crate) fn failed(problem: impl Display) -> Error {
    Error::Unsupported(format!("WGL gives no headless GL context ({problem})"))
}

fn last_error(call: &str) -> Error {
    let error = io::Error::last_os_error();
    let advice = "install the GPU's display driver, and run in a desktop session";
    failed(format_args!("{call}: {error}; {advice}"))
}

#[derive(Debug)]
struct HiddenWindow {
    window: HWND,
    /// The window's own, which goes with it.
    surface: HDC,
}

impl HiddenWindow {
    fn new() -> Result<Self> {
        let name = w!("cuda-gl-interop headless");
        let format = PIXELFORMATDESCRIPTOR {
            nSize: size_of::<PIXELFORMATDESCRIPTOR>() as u16,
            nVersion: 1,
            dwFlags: PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL,
            cColorBits: 24,
            ..Default::default()
        };
        // SAFETY: the name is static, and the structures are whole. The window is destroyed once.
        unsafe {
            let program = GetModuleHandleW(null());
            let _it_may_be_registered_already = RegisterClassW(&WNDCLASSW {
                style: CS_OWNDC,
                lpfnWndProc: Some(DefWindowProcW),
                hInstance: program,
                lpszClassName: name,
                ..Default::default()
            });
            let style = WS_POPUP | WS_CLIPCHILDREN | WS_CLIPSIBLINGS;
            let none = null_mut();
            let window =
                CreateWindowExW(0, name, name, style, 0, 0, 1, 1, none, none, program, null());
            if window.is_null() {
                return Err(last_error("CreateWindowEx"));
            }
            let hidden = Self { window, surface: GetDC(window) };
            let chosen = ChoosePixelFormat(hidden.surface, &format);
            if SetPixelFormat(hidden.surface, chosen, &format) == 0 {
                return Err(last_error("SetPixelFormat"));
            }
            Ok(hidden)
        }
    }
}

impl Drop for HiddenWindow {
    fn drop(&mut self) {
        // SAFETY: it is ours, and this is the thread that made it.
        unsafe { DestroyWindow(self.window) };
    }
}

#[derive(Debug)]
struct Context(HGLRC);

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it is ours, and never was current on another thread.
        unsafe {
            if wglGetCurrentContext() == self.0 {
                wglMakeCurrent(null_mut(), null_mut());
            }
            wglDeleteContext(self.0);
        }
    }
}

#[derive(Debug)]
pub(crate) struct OffscreenContext {
    // Dropped in this order.
    context: Context,
    window: HiddenWindow,
    opengl32: Library,
}

impl OffscreenContext {
    /// Windows chooses the GPU, so there is one context. It is made current.
    pub(crate) fn on_each_device(kind: ContextKind) -> Result<impl Iterator<Item = Result<Self>>> {
        Ok(std::iter::once_with(move || Self::new(kind)))
    }

    fn new(kind: ContextKind) -> Result<Self> {
        let opengl32 = open_loaded("opengl32.dll").ok_or_else(|| last_error("opengl32.dll"))?;
        let window = HiddenWindow::new()?;
        // The function that makes a context of a given kind can only be found in another context.
        // SAFETY: the surface has its pixel format.
        let first = unsafe { wglCreateContext(window.surface) };
        if first.is_null() {
            return Err(last_error("wglCreateContext"));
        }
        let mut offscreen = Self { context: Context(first), window, opengl32 };
        offscreen.make_current()?;
        check_gl_driver(&offscreen.opengl32)?;
        offscreen.context = offscreen.create(kind)?;
        offscreen.make_current()?;
        Ok(offscreen)
    }

    fn create(&self, kind: ContextKind) -> Result<Context> {
        const MAJOR_VERSION: i32 = 0x2091;
        const MINOR_VERSION: i32 = 0x2092;
        const PROFILE: i32 = 0x9126;
        type Create = unsafe extern "system" fn(HDC, HGLRC, *const i32) -> HGLRC;

        let address = self.get_proc_address(c"wglCreateContextAttribsARB");
        // SAFETY: the type is the extension's, and null becomes `None`.
        let create = unsafe { std::mem::transmute::<*const c_void, Option<Create>>(address) };
        let create = create.ok_or_else(|| failed("the driver lacks WGL_ARB_create_context"))?;
        let (profile, versions) = match kind {
            ContextKind::Core => (1, &DESKTOP_VERSIONS[..]),
            ContextKind::Compatibility => (2, &DESKTOP_VERSIONS[..]),
            // Drivers give their newest GLES 3.
            ContextKind::Gles => (4, &[(3, 0)][..]),
        };
        for &(major, minor) in versions {
            let attributes =
                [MAJOR_VERSION, major.into(), MINOR_VERSION, minor.into(), PROFILE, profile, 0];
            // SAFETY: the list ends with 0.
            let context = unsafe { create(self.window.surface, null_mut(), attributes.as_ptr()) };
            if !context.is_null() {
                return Ok(Context(context));
            }
        }
        Err(failed(format_args!("the driver has no {kind:?} context of GL 3.3 or GLES 3.0")))
    }

    pub(crate) fn make_current(&self) -> Result<()> {
        // SAFETY: both are alive, and of this thread.
        match unsafe { wglMakeCurrent(self.window.surface, self.context.0) } {
            0 => Err(last_error("wglMakeCurrent")),
            _ => Ok(()),
        }
    }

    pub(crate) fn get_proc_address(&self, name: &CStr) -> *const c_void {
        // SAFETY: the name ends with a NUL.
        let found = unsafe { wglGetProcAddress(name.as_ptr().cast()) };
        gl_function(&self.opengl32, name, found.map_or(null(), |function| function as _))
    }
}
