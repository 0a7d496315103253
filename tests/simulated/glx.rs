//! A headless context on a thread that has a GLX one.

use std::ffi::{CString, c_void};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::ptr::null;

use cuda_gl_interop::{Error, HeadlessContext, Interop};
use libloading::Library;

use crate::assert_error;
use crate::support::{cuda, exclusive};

type Pointer = *const c_void;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _gone_already = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_current_glx_context_is_named_as_the_obstacle() {
    let _exclusive = exclusive();
    let headless = HeadlessContext::any().unwrap();
    drop(HeadlessContext::any().unwrap());

    let mut command = Command::new("Xvfb");
    command
        .args(["-displayfd", "1", "-nolisten", "tcp"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut server = Server(command.spawn().expect("this test needs Xvfb"));
    let number = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let name = CString::new(format!(":{number}")).unwrap();
    // It stays loaded, because the drivers that it loads install exit handlers.
    let library = Box::leak(Box::new(unsafe { Library::new("libGL.so.1") }.unwrap()));
    macro_rules! call {
        ($name:literal $(, $argument:expr => $type:ty)*) => {
            unsafe { library.get::<extern "C" fn($($type),*) -> Pointer>($name) }.unwrap()($($argument),*)
        };
    }
    let display = call!("XOpenDisplay", name.as_ptr().cast() => Pointer);
    let configs = call!("glXGetFBConfigs", display => Pointer, 0 => i32, &mut 0 => &mut i32);
    let config = unsafe { *configs.cast::<Pointer>() };
    // A width and a height of 1.
    let surface = call!("glXCreatePbuffer", display => Pointer, config => Pointer, &[0x8041, 1, 0x8040, 1, 0] => &[i32; 5]);
    let context = call!("glXCreateNewContext", display => Pointer, config => Pointer, 0x8014 => i32, null() => Pointer, 1 => i32);
    let make_current = |surface, context| call!("glXMakeCurrent", display => Pointer, surface => Pointer, context => Pointer);
    make_current(surface, context);

    for result in [
        headless.make_current(),
        HeadlessContext::any().map(drop),
        HeadlessContext::new(&cuda()).map(drop),
        Interop::builder().allow_host_copy(true).build_headless().map(drop),
    ] {
        let text = assert_error!(result, Error::Unsupported(_));
        assert!(text.contains("a GLX context is current") && !text.contains("install"), "{text}");
    }
    make_current(null(), null());
    call!("glXDestroyContext", display => Pointer, context => Pointer);
    call!("XCloseDisplay", display => Pointer);
    headless.make_current().unwrap();
}
