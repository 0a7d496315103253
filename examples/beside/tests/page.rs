//! Runs the code of each section, on the test driver or on a GPU.

#[path = "../../glium/src/headless.rs"]
mod headless;

use std::ffi::c_void;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use cuda_gl_interop::convert::Converter;
use cuda_gl_interop::cudarc::driver::{CudaContext, DevicePtr, LaunchConfig, PushKernelArg};
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::ipc::{ExportOptions, FrameShape, IpcExport, IpcFrame, IpcImport, Policy};
use cuda_gl_interop::{
    Error, HeadlessContext, ImageShape, Interop, RegisterFlags, Route, RowOrder, cuda_context,
};

const PATIENCE: Duration = Duration::from_secs(60);
const ONE_BLOCK: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (4, 1, 1), shared_mem_bytes: 0 };

/// The tests share one driver, so they run one at a time.
fn alone(test: impl FnOnce(&Arc<CudaContext>)) {
    static LOCK: Mutex<()> = Mutex::new(());
    let _alone = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    test(&cuda_context(0).unwrap());
}

/// On each route that registered objects can take.
fn each_route(test: impl Fn(&Arc<CudaContext>, Route)) {
    alone(|cuda| [Route::Mapped, Route::HostCopy].into_iter().for_each(|route| test(cuda, route)));
}

/// Two rows of two pixels, all different.
fn pixels(frame: u8) -> [[u8; 4]; 4] {
    [0, 1, 2, 3].map(|index| [frame, index, 7, 255])
}

#[test]
fn glium_shows_the_last_frame() {
    use glium::texture::{MipmapsOption::NoMipmap, UncompressedFloatFormat::U8U8U8U8};
    each_route(|cuda, route| {
        let context = Rc::new(HeadlessContext::new(cuda).unwrap());
        // SAFETY: the context was just made, and the test has no other.
        let display = unsafe { headless::glium_on(&context) }.unwrap();
        let interop = Interop::builder().route(route).allow_bound(true).build_on(&context).unwrap();
        let [picture, window] = [(); 2].map(|()| {
            glium::Texture2d::empty_with_format(&display, U8U8U8U8, NoMipmap, 2, 2).unwrap()
        });
        let stream = cuda.new_stream().unwrap();
        let frames = [1, 2, 3].map(|frame| stream.clone_htod(&pixels(frame)).unwrap());
        beside::glium::play(&interop, &picture, &window.as_surface(), &frames, &stream).unwrap();
        let bottom_first: Vec<Vec<(u8, u8, u8, u8)>> = window.read();
        let shown = bottom_first.into_iter().rev().flatten().map(<[u8; 4]>::from);
        assert_eq!(shown.collect::<Vec<_>>(), pixels(3));
    });
}

#[test]
fn custs_queued_writes_arrive_and_its_later_ones_do_not() {
    use cust::memory::{AsyncCopyDestination, DeviceBuffer};
    use cust::stream::{Stream, StreamFlags};
    each_route(|_, route| {
        cust::init(cust::CudaFlags::empty()).unwrap();
        let device = cust::device::Device::get_device(0).unwrap();
        let context = cust::context::Context::new(device).unwrap();
        let theirs = Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
        // SAFETY: the context is dropped last, and `theirs` is synchronized before the buffers are.
        // Each buffer is written before it is read.
        unsafe {
            let [mut heights, mut first, mut second] =
                [(); 3].map(|()| DeviceBuffer::<f32>::uninitialized(3).unwrap());
            first.async_copy_from(&[1.0; 3], &theirs).unwrap();
            second.async_copy_from(&[2.0; 3], &theirs).unwrap();
            let builder = beside::cust::builder(&context).unwrap();
            let interop = builder.route(route).build_headless().unwrap();
            let mut vertices = interop.create_buffer(4, RegisterFlags::NONE).unwrap();
            let stream = interop.cuda().new_stream().unwrap();
            heights.async_copy_from(&first, &theirs).unwrap();
            beside::cust::upload((&context, &theirs), &heights, &mut vertices, &stream).unwrap();
            heights.async_copy_from(&second, &theirs).unwrap();
            theirs.synchronize().unwrap();
            assert_eq!(vertices.read().unwrap(), [1.0, 1.0, 1.0, 0.0]);
        }
    });
}

#[test]
fn nvrtc_compiles_a_kernel_or_gives_its_log() {
    // The test driver knows this kernel by its name.
    const SOURCE: &str = r#"extern "C" __global__ void squares(unsigned* out) {
        out[threadIdx.x] = threadIdx.x * threadIdx.x; }"#;
    alone(|_| {
        let interop = Interop::headless().unwrap();
        let squares = beside::nvrtc::compile(&interop, SOURCE, "squares").unwrap();
        let stream = interop.cuda().new_stream().unwrap();
        let mut words = stream.alloc_zeros::<u32>(4).unwrap();
        // SAFETY: the kernel writes one word for each of the four threads.
        unsafe { stream.launch_builder(&squares).arg(&mut words).launch(ONE_BLOCK) }.unwrap();
        assert_eq!(stream.clone_dtoh(&words).unwrap(), [0, 1, 4, 9]);

        let misspelt = SOURCE.replace("out[", "oot[");
        let error = beside::nvrtc::compile(&interop, &misspelt, "squares").unwrap_err();
        assert!(matches!(&error, Error::Nvrtc { log, .. } if log.contains("oot")), "{error}");
    });
}

#[test]
fn a_tokio_task_reads_an_exporter_that_starts_late_and_its_successor() {
    alone(|cuda| {
        let name = format!("beside-{}", std::process::id());
        let (import, (sender, received)) = (IpcImport::new(cuda, &*name).unwrap(), mpsc::channel());
        let stream = cuda.new_stream().unwrap();
        let task =
            beside::tokio::consume(import, stream.clone(), move |frame: &IpcFrame<'_, _>| {
                sender.send(stream.clone_dtoh(frame).unwrap()).unwrap();
            });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        runtime.spawn(task);

        let cuda = cuda.clone();
        let exporters = runtime.spawn_blocking(move || {
            let stream = cuda.new_stream().unwrap();
            for frames in [1..4, 4..7] {
                let options = ExportOptions::new().policy(Policy::Every);
                let mut export = IpcExport::new(&cuda, &*name, options).unwrap();
                export.wait_for_readers(1, PATIENCE).unwrap();
                for frame in frames.clone() {
                    let shape = FrameShape::new(2, 2, RowOrder::TopFirst);
                    let mut slot = export.acquire(shape, &stream, PATIENCE).unwrap();
                    stream.memcpy_htod(&pixels(frame), &mut slot).unwrap();
                    slot.publish().unwrap();
                }
                assert!(export.flush(PATIENCE).unwrap());
                for frame in frames {
                    assert_eq!(received.recv_timeout(PATIENCE).unwrap(), pixels(frame));
                }
            }
        });
        runtime.block_on(exporters).unwrap();
    });
}

/// cudarc offers `new_non_primary` only for some CUDA versions.
fn second_context(device: i32) -> Arc<CudaContext> {
    type Create = unsafe extern "C" fn(&mut *mut c_void, usize, u32, i32) -> u32;
    let mut context = std::ptr::null_mut();
    // SAFETY: that is the function's type, and cudarc keeps the library loaded.
    unsafe {
        let driver =
            libloading::Library::new("libcuda.so").or(libloading::Library::new("libcuda.so.1"));
        let create = *driver.unwrap().get::<Create>("cuCtxCreate_v4").unwrap();
        assert_eq!(create(&mut context, 0, 0, device), 0);
        CudaContext::from_raw_context(0, device, context.cast()).unwrap()
    }
}

#[test]
fn a_frame_that_another_context_writes_late_is_shown() {
    const PITCH: usize = 64;
    const PLANE_ROWS: usize = 8;
    const MICROSECONDS: u32 = 2000;
    each_route(|cuda, route| {
        let decoder = second_context(cuda.cu_device());
        let module = decoder.load_module(include_str!("../../../tests/support/testing.ptx").into());
        let (fill, theirs) =
            (module.unwrap().load_function("fill").unwrap(), decoder.new_stream().unwrap());
        let mut memory = theirs.clone_htod(&[128u8; PITCH * PLANE_ROWS * 3 / 2]).unwrap();
        let frame = beside::a_decoder::Decoded {
            pointer: memory.device_ptr(&theirs).0,
            pitch: PITCH,
            plane_rows: PLANE_ROWS as u32,
            context: decoder.cu_ctx(),
            stream: theirs.cu_stream(),
        };
        let mut decode = |luma: u8| {
            let (words, word) = ((PITCH * PLANE_ROWS / 4) as u64, u32::from_ne_bytes([luma; 4]));
            let mut launch = theirs.launch_builder(&fill);
            launch.arg(&mut memory).arg(&words).arg(&word).arg(&0u32).arg(&MICROSECONDS);
            // SAFETY: these are the kernel's arguments, and it writes the luma plane.
            unsafe { launch.launch(ONE_BLOCK) }.unwrap();
        };

        let interop = Interop::builder().route(route).build_headless().unwrap();
        let (stream, converter) = (cuda.new_stream().unwrap(), Converter::new(cuda).unwrap());
        let shape = ImageShape::texture_2d(10, 6);
        let mut image = interop.create_image::<Rgba8>(shape, RegisterFlags::NONE).unwrap();
        for (luma, grey) in [(235, 255), (16, 0), (235, 255)] {
            decode(luma);
            // SAFETY: the memory is written only on that stream, and outlives the call.
            unsafe { beside::a_decoder::show(&frame, &converter, &mut image, &stream) }.unwrap();
            decode(128);
            let shown = image.read(0, 0, RowOrder::TopFirst).unwrap();
            assert_eq!(shown, [[grey, grey, grey, 255]; 60]);
        }
        theirs.synchronize().unwrap();
    });
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_reads_what_cuda_wrote_into_its_texture() {
    alone(|cuda| {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapter = runtime.block_on(instance.request_adapter(&Default::default())).unwrap();
        let limited =
            wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) = runtime.block_on(adapter.request_device(&limited)).unwrap();
        let size = wgpu::Extent3d { width: 64, height: 2, depth_or_array_layers: 1 };
        let texture = device.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size,
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: wgpu::TextureFormat::Rgba8Unorm,
            usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 512,
            usage: wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ,
            mapped_at_creation: false,
        });
        // SAFETY: both results are dropped below, under the lock.
        let (interop, mut image) = unsafe { beside::wgpu::adopt(&device, &texture) }.unwrap();
        let stream = cuda.new_stream().unwrap();
        for frame in 1..4 {
            let pixels: Vec<_> = (0..128).map(|index| [frame, index, 7, 255]).collect();
            let on_device = stream.clone_htod(&pixels).unwrap();
            beside::wgpu::fill((&device, &texture), &mut image, &on_device, &stream).unwrap();

            let mut encoder = device.create_command_encoder(&Default::default());
            let layout =
                wgpu::TexelCopyBufferLayout { bytes_per_row: Some(256), ..Default::default() };
            let target = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout };
            encoder.copy_texture_to_buffer(texture.as_image_copy(), target, size);
            queue.submit([encoder.finish()]);
            buffer.map_async(wgpu::MapMode::Read, .., Result::unwrap);
            device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
            assert_eq!(*buffer.get_mapped_range(..).unwrap(), *pixels.as_flattened());
            buffer.unmap();
        }
        let release = |_: &_| {
            image.release()?;
            drop(interop);
            Ok(())
        };
        beside::wgpu::with_gl(&device, release).unwrap();
    });
}
