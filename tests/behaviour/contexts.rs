//! The wrong GL context, none, a destroyed one, and other versions of GL.

use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{BufferTarget, Cause, Error, Interop, RegisterFlags as Flags, Route};

use crate::support::gl::{DESKTOP, ES, OwnContext};
use crate::support::{each_route, exclusive, pattern};
use crate::{assert_error, fill};

#[test]
fn without_a_context_there_is_a_typed_error() {
    let _exclusive = exclusive();
    let error = unsafe { Interop::new(|_| std::ptr::null()) }.unwrap_err();
    assert!(matches!(error, Error::NoGlContext) && error.is_mistake());
    assert_eq!(error.cause(), Some(Cause::NoGlContext));
    let _context = OwnContext::new(DESKTOP);
    assert_error!(unsafe { Interop::new(|_| std::ptr::null()) }, Error::Unsupported(_));
}

#[cfg(windows)]
#[test]
fn wgls_own_loader_is_enough() {
    use windows_sys::Win32::Graphics::OpenGL::wglGetProcAddress;
    let load = |name: &std::ffi::CStr| -> *const std::ffi::c_void {
        let function = unsafe { wglGetProcAddress(name.as_ptr().cast()) };
        function.map_or(std::ptr::null(), |function| function as _)
    };
    each_route(|rig| {
        let context = OwnContext::new(DESKTOP);
        assert!(load(c"glGetString").is_null());
        let interop = unsafe { rig.builder.clone().build(load) }.unwrap();
        assert_eq!(interop.create_buffer_from(&[7u32], Flags::NONE).unwrap().read().unwrap(), [7]);
        drop((interop, context));
        rig.context.make_current().unwrap();
    });
}

#[test]
fn twin_names_in_two_contexts_are_never_confused() {
    each_route(|rig| {
        let [(one, first, mut a), (two, second, mut b)] = [1u32, 2].map(|value| {
            let context = OwnContext::new(DESKTOP);
            let interop = context.interop(&rig.builder).unwrap();
            let buffer = interop.create_buffer_from(&[value], Flags::NONE).unwrap();
            (context, interop, buffer)
        });
        assert_eq!(a.gl_name(), b.gl_name());
        assert_error!(a.read(), Error::WrongGlContext);
        assert_error!(a.map(&rig.stream), Error::WrongGlContext);
        assert_error!(a.bind(BufferTarget::Array), Error::WrongGlContext);
        assert_error!(first.create_buffer::<u8>(1, Flags::NONE), Error::WrongGlContext);
        assert_error!(second.map_all((&mut b, &mut a), &rig.stream), Error::WrongGlContext);
        two.make_not_current();
        assert_error!(a.read(), Error::NoGlContext);
        one.make_current();
        assert_eq!(a.read().unwrap(), [1]);
        drop((a, first));
        two.make_current();
        assert_eq!(b.read().unwrap(), [2]);
        drop((b, second, two));
        rig.context.make_current().unwrap();
    });
}

#[test]
fn drops_under_another_context_or_none_wait_for_the_right_one() {
    each_route(|rig| {
        for has_other in [true, false] {
            let [dropped, bound, mut mapped] =
                [(); 3].map(|()| rig.create_buffer::<u32>(4, Flags::NONE).unwrap());
            let (name, binding) = (dropped.gl_buffer(), bound.bind(BufferTarget::Array).unwrap());
            let mut guard = mapped.map(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, guard, 3);

            let other = Some(OwnContext::new(DESKTOP)).filter(|_| has_other);
            assert_error!(dropped.release(), Error::WrongGlContext | Error::NoGlContext);
            drop((binding, guard));
            drop(other);

            rig.context.make_current().unwrap();
            assert!(unsafe { rig.gl().is_buffer(name) });
            assert_error!(mapped.read(), Error::Deferred(cause) if cause.is_mistake());
            assert!(!unsafe { rig.gl().is_buffer(name) });
            assert_eq!(unsafe { rig.gl().get_parameter_i32(glow::ARRAY_BUFFER_BINDING) }, 0);
            assert_eq!(mapped.read().unwrap(), pattern(4, 3));
        }
    });
}

/// It leaks by design, so it cannot use the rig.
#[test]
fn a_destroyed_context_is_not_mistaken_for_its_successor() {
    let _exclusive = exclusive();
    let builder = Interop::builder().cuda(crate::support::cuda()).allow_host_copy(true);
    let stream = crate::support::cuda().new_stream().unwrap();
    for _ in 0..4 {
        let context = OwnContext::new(DESKTOP);
        let mut orphan =
            context.interop(&builder).unwrap().create_buffer_from(&[1u32], Flags::NONE).unwrap();
        drop(context);
        assert_error!(orphan.map(&stream), Error::NoGlContext);

        let successor = OwnContext::new(DESKTOP);
        let twin =
            successor.interop(&builder).unwrap().create_buffer_from(&[2u32], Flags::NONE).unwrap();
        assert_error!(orphan.map(&stream), Error::WrongGlContext);
        drop(orphan);
        assert_eq!(twin.read().unwrap(), [2]);
    }
}

#[test]
fn buffers_work_on_gl_3_3_and_gles_3() {
    each_route(|rig| {
        for api in [DESKTOP, ES] {
            let context = OwnContext::new(api);
            let interop = context.interop(&rig.builder).unwrap();
            assert_eq!(interop.gl().version().is_embedded, api == ES);
            let mut buffer = interop.create_buffer::<u32>(9, Flags::NONE).unwrap();
            let mut mapped = buffer.map(&rig.stream).unwrap();
            assert_eq!(rig.stream.clone_dtoh(&mapped).unwrap(), [0; 9]);
            fill!(rig.kernels, rig.stream, mapped, 3);
            drop(mapped);
            assert_eq!(buffer.read().unwrap(), pattern(9, 3));
            if api == ES {
                assert_error!(buffer.bind(BufferTarget::Query), Error::Unsupported(_));
            }
            assert_eq!(unsafe { interop.gl().get_error() }, 0);
        }
        rig.context.make_current().unwrap();
    });
}

/// It leaks by design, so it cannot use the rig.
#[test]
fn a_successor_in_the_same_share_group_is_another_context() {
    let _exclusive = exclusive();
    let builder = Interop::builder().cuda(crate::support::cuda()).route(Route::HostCopy);
    for api in [DESKTOP, ES] {
        let keeper = OwnContext::new(api);
        // Enough rounds that the driver hands out a handle again.
        let mut orphans = Vec::new();
        for _ in 0..16 {
            let context = OwnContext::sharing(api, Some(&keeper));
            for orphan in &orphans {
                assert_error!(
                    Interop::create_buffer::<u8>(orphan, 1, Flags::NONE),
                    Error::WrongGlContext
                );
            }
            orphans.push(context.interop(&builder).unwrap());
        }
    }
}
