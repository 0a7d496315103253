use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};

use cuda_gl_interop::cudarc::driver::result::ctx;
use cuda_gl_interop::glow;
use cuda_gl_interop::{
    Cause, Error, HeadlessContext, Interop, InteropBuilder, RegisterFlags as Flags, Report, Result,
    Route, cuda_context,
};
use glutin::display::GlDisplay;

use crate::support::driver::TestDriver;
use crate::support::gl::{DESKTOP, OwnContext};
use crate::support::{Rig, cuda, exclusive, on_route, pattern};
use crate::{assert_error, fill};

const REGISTER: &CStr = c"cuGraphicsGLRegisterBuffer";

type GetString = unsafe extern "system" fn(u32) -> *const c_char;
thread_local!(static DISGUISE: Cell<Option<(GetString, [&'static CStr; 2])>> = const { Cell::new(None) });

/// Opens a real Mesa context that gives another vendor and renderer.
fn open_as(strings: [&'static CStr; 2], builder: InteropBuilder) -> Result<Route> {
    unsafe extern "system" fn get_string(name: u32) -> *const c_char {
        let (real, [vendor, renderer]) = DISGUISE.get().unwrap();
        match name {
            glow::VENDOR => vendor.as_ptr(),
            glow::RENDERER => renderer.as_ptr(),
            _ => unsafe { real(name) },
        }
    }
    let context = OwnContext::new(DESKTOP);
    let load = |name: &CStr| context.display.get_proc_address(name);
    DISGUISE.set(Some((
        unsafe { std::mem::transmute::<*const c_void, GetString>(load(c"glGetString")) },
        strings,
    )));
    unsafe {
        builder.build(
            |name| if name == c"glGetString" { get_string as *const c_void } else { load(name) },
        )
    }
    .map(|interop| interop.route())
}

const NVIDIA: [&CStr; 2] = [c"NVIDIA Corporation", c"NVIDIA RTX B"];

fn text_of(result: Result<impl Sized>, cause: Cause) -> String {
    assert_error!(result, error if error.cause() == Some(cause))
}

#[test]
fn a_refused_registration_names_the_call_the_renderer_and_the_next_step() {
    let _exclusive = exclusive();
    TestDriver::get().fail_always(REGISTER, 304);
    for (strings, cause, advice) in [
        ([c"Intel", c"Mesa Intel(R) UHD Graphics"], Cause::OtherVendor, "PRIME offload"),
        ([c"Mesa", c"llvmpipe (LLVM 15)"], Cause::SoftwareGl, "PRIME offload"),
        ([c"Microsoft Corporation", c"D3D12 (NVIDIA RTX B)"], Cause::Wsl2, "host copies"),
        ([c"Google Inc.", c"ANGLE (NVIDIA, Vulkan)"], Cause::Angle, "native GL"),
        (NVIDIA, Cause::Unknown, "cuda-gl-doctor"),
    ] {
        unsafe { ctx::set_current(std::ptr::null_mut()) }.unwrap();
        let error = open_as(strings, Interop::builder()).unwrap_err();
        assert_eq!(ctx::get_current().unwrap(), None, "the CUDA context stack was changed");
        assert_eq!(
            (error.cause(), error.call(), error.code()),
            (Some(cause), REGISTER.to_str().ok(), Some(304))
        );
        let (text, [vendor, renderer]) =
            (error.to_string(), strings.map(|text| text.to_str().unwrap()));
        assert!(
            [vendor, renderer, advice, "304", "allow_host_copy"]
                .iter()
                .all(|part| text.contains(part)),
            "{text}"
        );
        assert_eq!(text.contains("PRIME"), advice.contains("PRIME"));
        assert_eq!(
            open_as(strings, Interop::builder().allow_host_copy(true)).unwrap(),
            Route::HostCopy
        );
        text_of(
            open_as(strings, Interop::builder().allow_host_copy(true).route(Route::Mapped)),
            cause,
        );
    }
}

#[test]
fn only_a_real_registration_decides() {
    let _exclusive = exclusive();
    TestDriver::get().fail_always(c"cuGLGetDevices_v2", 999);
    assert_eq!(open_as([c"Intel", c"ANGLE"], Interop::builder()).unwrap(), Route::Mapped);
}

#[test]
fn a_thousand_frames_go_through_the_fallback_with_the_environment_unchanged() {
    let _exclusive = exclusive();
    TestDriver::get().fail_always(REGISTER, 304);
    let (environment, rig) = (std::env::vars_os().collect::<Vec<_>>(), Rig::new("fallback"));
    assert_eq!(rig.why_not(Route::Mapped).unwrap().cause(), Some(Cause::SoftwareGl));
    assert!(rig.why_not(Route::Shared).is_some() && rig.why_not(Route::HostCopy).is_none());
    let mut buffer = rig.create_buffer::<u32>(100, Flags::WRITE_DISCARD).unwrap();
    for frame in 0..1000 {
        let mut mapped = buffer.map(&rig.stream).unwrap();
        fill!(rig.kernels, rig.stream, mapped, frame);
        drop(mapped);
        assert_eq!(buffer.read().unwrap(), pattern(100, frame));
    }
    assert!(std::env::vars_os().eq(environment));
}

#[test]
fn devices_are_paired_by_identity_and_a_wrong_pair_names_both() {
    let _exclusive = exclusive();
    TestDriver::get().set(c"devices", 2);
    TestDriver::get().set(c"gl_device", 1);
    let context = HeadlessContext::new(&cuda_context(1).unwrap()).unwrap();
    assert_eq!(Interop::builder().build_on(&context).unwrap().cuda().ordinal(), 1);
    let report = unsafe { Report::for_current_context(|name| context.get_proc_address(name)) };
    assert_eq!(
        (report.contexts[0].cuda_device, report.contexts[0].gl.uuid),
        (Some(1), Some(report.cuda_devices[1].uuid))
    );

    let text = text_of(open_as(NVIDIA, Interop::builder().cuda(cuda())), Cause::DifferentGpus);
    assert!(text.contains("RTX B") && text.contains("Simulated GPU 0"), "{text}");
    assert_eq!(
        open_as(NVIDIA, Interop::builder().cuda(cuda()).allow_host_copy(true)).unwrap(),
        Route::HostCopy
    );

    // GL's GPU is hidden from CUDA.
    TestDriver::get().set(c"devices", 1);
    TestDriver::get().fail_always(REGISTER, 999);
    text_of(open_as(NVIDIA, Interop::builder()), Cause::DifferentGpus);
}

#[test]
fn headless_with_only_mesa_points_at_the_graphics_libraries() {
    let _exclusive = exclusive();
    TestDriver::get().set(c"gl_device", 1);
    TestDriver::get().fail_always(REGISTER, 999);
    let text = text_of(Interop::headless(), Cause::MissingGraphicsLibraries);
    assert!(
        ["llvmpipe", "libEGL_nvidia", "allow_host_copy"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    assert_eq!(
        Interop::builder().allow_host_copy(true).build_headless().unwrap().route(),
        Route::HostCopy
    );
}

#[test]
fn low_memory_is_named_passes_and_locks_nothing_in() {
    on_route("mapped", |rig| {
        let (driver, lenient) =
            (TestDriver::get(), || Interop::builder().cuda(cuda()).allow_host_copy(true));
        for code in [2, 999] {
            driver.set(c"memory", 1 << 20);
            driver.fail_always(REGISTER, code);
            assert!(
                text_of(rig.create_buffer::<u8>(4, Flags::NONE), Cause::LowMemory)
                    .contains("memory is low")
            );
            text_of(lenient().build_on(&rig.context), Cause::LowMemory);
            driver.reset();
            rig.create_buffer::<u8>(4, Flags::NONE).unwrap();
            assert_eq!(lenient().build_on(&rig.context).unwrap().route(), Route::Mapped);
        }
    });
}

/// It loads a kernel.
fn first_conversion(rig: &crate::support::Rig) -> cuda_gl_interop::Result<()> {
    use cuda_gl_interop::convert::{Conversion, Converter};
    use cuda_gl_interop::{RowOrder, Scalar, TensorLayout, format::R8};
    let [pixel, mut tensor] = [(); 2].map(|()| rig.stream.alloc_zeros::<u8>(1).unwrap());
    let layout = TensorLayout::new(Scalar::U8, &[1, 1])?;
    let source = (&pixel, R8, (1, 1), RowOrder::TopFirst);
    let converter = Converter::new(&cuda())?;
    converter.to_tensor(source, &mut tensor, &layout, &Conversion::default(), &rig.stream)
}

#[test]
fn a_gpu_below_compute_capability_5_is_named() {
    const INVALID_PTX: i32 = 218;
    on_route("mapped", |rig| {
        let driver = TestDriver::get();
        driver.fail(c"cuModuleLoadData", 0, 1, INVALID_PTX);
        assert_eq!(first_conversion(rig).unwrap_err().code(), Some(218));
        driver.set(c"compute_capability", 35);
        driver.fail(c"cuModuleLoadData", 0, 1, INVALID_PTX);
        assert!(text_of(first_conversion(rig), Cause::GpuTooOld).contains("3.5"));
    });
}

#[test]
fn no_device_an_old_driver_a_broken_context_and_an_unknown_code() {
    on_route("mapped", |rig| {
        let driver = TestDriver::get();
        driver.set(c"devices", 0);
        text_of(Interop::builder().allow_host_copy(true).build_on(&rig.context), Cause::NoDevice);
        driver.reset();
        assert_error!(cuda_context(1), Error::InvalidArgument { .. });
        driver.fail(c"cuModuleLoadData", 0, 1, 222);
        text_of(first_conversion(rig), Cause::DriverTooOld);

        let mut buffer = rig.create_buffer::<u8>(4, Flags::NONE).unwrap();
        driver.fail(c"cuGraphicsMapResources", 0, 1, 700);
        assert!(
            text_of(buffer.map(&rig.stream), Cause::BrokenContext).contains("compute-sanitizer")
        );
        driver.fail(c"cuGraphicsMapResources", 0, 1, 123_456);
        assert_error!(buffer.map(&rig.stream), error if error.code() == Some(123_456) && !error.is_mistake());
    });
}

#[test]
fn the_shared_route_is_passed_over_with_a_reason_or_refused_if_forced() {
    on_route("mapped", |rig| {
        assert!(rig.why_not(Route::Shared).unwrap().to_string().contains("forced"));
        TestDriver::get().set(c"no_memory_objects", 1);
        let free = Interop::builder().cuda(cuda()).build_on(&rig.context).unwrap();
        assert_eq!(free.create_shared_buffer::<u8>(1).unwrap().route(), Route::Mapped);
        let reason = free.why_not(Route::Shared).unwrap().to_string();
        assert_eq!(
            Interop::builder().route(Route::Shared).build_on(&rig.context).unwrap_err().to_string(),
            reason
        );
    });
}

#[test]
fn the_self_test_refuses_a_gl_whose_host_copy_stays_stale() {
    on_route("mapped", |rig| {
        TestDriver::get().set(c"no_refresh", 1);
        let free = Interop::builder().cuda(cuda()).build_on(&rig.context).unwrap();
        assert_eq!(free.create_shared_buffer::<u8>(1).unwrap().route(), Route::Mapped);
        assert!(free.why_not(Route::Shared).unwrap().to_string().contains("GL missed a write"));
    });
}

#[test]
fn mig_instances_of_one_card_are_told_apart() {
    use cuda_gl_interop::ipc::{IpcBuffer, IpcError, IpcExport, Ticket};

    use crate::support::ipc::{Place, every, try_join};

    let (_exclusive, place) = (exclusive(), Place::new());
    TestDriver::get().set(c"mig", 1);
    let export = IpcExport::<u8>::new(&cuda(), &*place, every(2)).unwrap();
    let buffer = IpcBuffer::<u8>::create(&cuda(), 1).unwrap();
    let ticket = Ticket::from_bytes(&buffer.ticket().to_bytes()).unwrap();
    try_join::<_, u8>(&export, &place).unwrap();
    IpcBuffer::<u8>::open(&cuda(), &ticket).unwrap();

    TestDriver::get().set(c"mig", 2);
    assert_error!(try_join::<_, u8>(&export, &place), Error::Ipc(IpcError::WrongGpu { .. }));
    assert_error!(IpcBuffer::<u8>::open(&cuda(), &ticket), Error::Ipc(IpcError::WrongGpu { .. }));
}
