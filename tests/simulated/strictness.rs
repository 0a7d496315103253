//! The test driver is at least as strict as CUDA's documentation.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::glow;

use crate::bare::{assert_aborts, in_a_process, on_another_thread, start};
use crate::support::kernels::ONE_THREAD;
use crate::support::{Kernels, Rig, cuda, eventually, gl};
use crate::{cu, cu_new};

const LEGACY: usize = 0;
const PER_THREAD: usize = 2;
const GLOBAL: u32 = 0;
const THREAD_LOCAL: u32 = 1;
const RELAXED: u32 = 2;

/// The test driver's memory is the host's.
fn peek(address: usize) -> u8 {
    unsafe { (address as *const u8).read_volatile() }
}

#[test]
fn an_unsafe_call_spoils_a_global_capture_unless_its_thread_is_relaxed() {
    let (_exclusive, _, stream) = start();
    let event = cu_new!(cuEventCreate(2));
    let query = || cu!(cuEventQuery(event));
    let synchronize = || cu!(cuCtxSynchronize());
    let record = || cu!(cuCtxRecordEvent(cuda().cu_ctx(), event));
    let cases: [(_, _, &(dyn Fn() -> u32 + Sync), _); 5] = [
        (GLOBAL, GLOBAL, &query, (900, 901)),
        (GLOBAL, RELAXED, &query, (0, 0)),
        (THREAD_LOCAL, GLOBAL, &query, (0, 0)),
        (RELAXED, RELAXED, &synchronize, (900, 901)),
        (RELAXED, RELAXED, &record, (900, 901)),
    ];
    for (capture_mode, mut thread_mode, call, expected) in cases {
        assert_eq!(cu!(cuStreamBeginCapture_v2(&stream, capture_mode)), 0);
        let code = on_another_thread(|| {
            cu!(cuThreadExchangeStreamCaptureMode(&raw mut thread_mode));
            call()
        });
        let mut graph = 0usize;
        assert_eq!((code, cu!(cuStreamEndCapture(&stream, &raw mut graph))), expected);
    }
}

#[test]
fn the_legacy_stream_spoils_a_capture_on_a_blocking_stream() {
    let (_exclusive, _, _) = start();
    let (memory, mut graph) = (cu_new!(cuMemAlloc_v2(1)), 0usize);
    for (is_non_blocking, expected) in [(1, (0, 0)), (0, (906, 901))] {
        let stream = cu_new!(cuStreamCreate(is_non_blocking));
        cu!(cuStreamBeginCapture_v2(stream, RELAXED));
        let code = cu!(cuMemsetD8Async(memory, 1, 1, LEGACY));
        assert_eq!((code, cu!(cuStreamEndCapture(stream, &raw mut graph))), expected);
    }
}

#[test]
fn captured_work_runs_only_when_its_graph_does() {
    let (_exclusive, _, stream) = start();
    let (memory, mut graph) = (cu_new!(cuMemAlloc_v2(1)), 0usize);
    cu!(cuStreamBeginCapture_v2(&stream, GLOBAL));
    cu!(cuMemsetD8Async(memory, 1, 1, &stream));
    cu!(cuStreamEndCapture(&stream, &raw mut graph));
    stream.synchronize().unwrap();
    assert_ne!(peek(memory), 1);
    cu!(cuGraphLaunch(cu_new!(cuGraphInstantiateWithFlags(graph, 0)), &stream));
    stream.synchronize().unwrap();
    assert_eq!(peek(memory), 1);
}

#[test]
fn each_thread_has_a_stream_of_its_own_which_the_legacy_stream_waits_for() {
    let (_exclusive, _, non_blocking) = start();
    let memory = cu_new!(cuMemAlloc_v2(2));
    on_another_thread(|| cu!(cuMemsetD8Async(memory, 1, 1, PER_THREAD)));
    cu!(cuMemsetD8Async(memory + 1, 1, 1, &non_blocking));
    cu!(cuStreamSynchronize(PER_THREAD));
    assert_ne!(peek(memory), 1);
    cu!(cuStreamSynchronize(LEGACY));
    assert!(peek(memory) == 1 && peek(memory + 1) != 1);
    cu!(cuMemsetD8Async(memory, 2, 1, LEGACY));
    cu!(cuStreamSynchronize(PER_THREAD));
    assert_eq!(peek(memory), 2);
}

#[cfg(unix)]
#[test]
fn without_descriptors_memory_is_not_made_exported_or_imported() {
    let output = in_a_process(|| {
        let (_exclusive, _, _) = start();
        let memory = cu_new!(cuMemCreate(1 << 16, 0, 0));
        let descriptor = cu_new!(cuMemExportToShareableHandle(memory, 1, 0));
        let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        limit.current = Some(0);
        rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
        let mut made = 0usize;
        assert_eq!(cu!(cuMemCreate(&raw mut made, 1 << 16, 0, 0)), 2);
        assert_eq!(cu!(cuMemExportToShareableHandle(&raw mut made, memory, 1, 0)), 2);
        assert_eq!(cu!(cuMemImportFromShareableHandle(&raw mut made, descriptor, 1)), 304);
    });
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn only_the_second_uuid_call_tells_mig_instances_apart() {
    let (_exclusive, driver, _) = start();
    let [one, two] = [1, 2].map(|instance| {
        driver.set(c"mig", instance);
        let (mut old, mut new) = ([0u8; 16], [0u8; 16]);
        cu!(cuDeviceGetUuid(&raw mut old, 0));
        cu!(cuDeviceGetUuid_v2(&raw mut new, 0));
        (old, new)
    });
    assert!(one.0 == two.0 && one.1 != two.1);
}

#[test]
fn after_a_fault_a_callback_gets_the_error_and_nothing_else_runs() {
    static SEEN: AtomicI32 = AtomicI32::new(0);
    extern "C" fn host_function(_: usize) {
        SEEN.fetch_add(1, SeqCst);
    }
    extern "C" fn callback(_: usize, code: i32, _: usize) {
        SEEN.fetch_add(code, SeqCst);
    }
    let (_exclusive, driver, stream) = start();
    let memory = cu_new!(cuMemAlloc_v2(1));
    driver.hold(&stream);
    driver.fault(&stream);
    cu!(cuMemsetD8Async(memory, 1, 1, &stream));
    cu!(cuLaunchHostFunc(&stream, host_function as *const (), 0));
    cu!(cuStreamAddCallback(&stream, callback as *const (), 0, 0));
    driver.release();
    assert_eq!(eventually(|| Some(SEEN.load(SeqCst)).filter(|&seen| seen != 0)), 700);
    assert_eq!([cu!(cuStreamSynchronize(&stream)), cu!(cuMemFree_v2(memory))], [700; 2]);
    driver.reset();
    stream.synchronize().unwrap();
    assert_ne!(peek(memory), 1);
}

#[test]
fn a_callback_blocks_its_stream() {
    static GATE: Mutex<()> = Mutex::new(());
    extern "C" fn pass(_: usize) {
        drop(GATE.lock());
    }
    let (_exclusive, _, stream) = start();
    let (memory, shut) = (cu_new!(cuMemAlloc_v2(1)), GATE.lock());
    cu!(cuLaunchHostFunc(&stream, pass as *const (), 0));
    cu!(cuMemsetD8Async(memory, 1, 1, &stream));
    assert!((0..10).all(|_| cu!(cuStreamQuery(&stream)) == 600) && peek(memory) != 1);
    drop(shut);
    stream.synchronize().unwrap();
    assert_eq!(peek(memory), 1);
}

#[test]
fn a_callback_may_not_call_cuda() {
    extern "C" fn destroy(event: usize) {
        cu!(cuEventDestroy_v2(event));
    }
    assert_aborts("a stream callback called cuEventDestroy", || {
        let (_exclusive, _, stream) = start();
        cu!(cuLaunchHostFunc(&stream, destroy as *const (), cu_new!(cuEventCreate(2))));
        stream.synchronize().unwrap();
    });
}

fn new_array(depth: usize, flags: usize) -> usize {
    // Four by four pixels of four bytes.
    let descriptor = [4, 4, depth, 1 | 4 << 32, flags];
    cu_new!(cuArray3DCreate_v2(&raw const descriptor))
}

#[test]
fn a_held_stream_blocks_waits_and_frees_but_not_queries_or_other_streams() {
    let (_exclusive, driver, stream) = start();
    let (event, other) = (cu_new!(cuEventCreate(2)), cuda().new_stream().unwrap());
    let (memory, array) = (cu_new!(cuMemAlloc_v2(1)), new_array(0, 0));
    assert!(!driver.blocks(&stream, || {
        cu!(cuEventRecord(event, &stream));
        assert!((0..10).all(|_| cu!(cuEventQuery(event)) == 600));
        other.synchronize().unwrap();
    }));
    assert!(driver.blocks(&stream, || {
        cu!(cuEventRecord(event, &stream));
        cu!(cuStreamWaitEvent(&other, event, 0));
        other.synchronize().unwrap();
    }));
    let waits = driver.waits();
    assert!(driver.blocks(&stream, || assert_eq!(cu!(cuMemFree_v2(memory)), 0)));
    assert!(driver.blocks(&stream, || assert_eq!(cu!(cuArrayDestroy(array)), 0)));
    assert_eq!(driver.waits(), waits + 2);
}

#[test]
fn a_free_runs_the_work_before_it() {
    let (_exclusive, _, stream) = start();
    let [freed, kept] = [(); 2].map(|()| cu_new!(cuMemAlloc_v2(1)));
    cu!(cuMemsetD8Async(freed, 1, 1, &stream));
    cu!(cuMemcpyDtoDAsync_v2(kept, freed, 1, &stream));
    cu!(cuMemFree_v2(freed));
    assert_eq!(peek(kept), 1);
}

#[test]
fn a_module_may_not_be_unloaded_under_its_kernels() {
    assert_aborts("a module was unloaded", || {
        let (_exclusive, _, stream) = start();
        Kernels::load(&cuda()).spin(&stream, 1);
        stream.synchronize().unwrap();
    });
}

#[test]
fn a_box_copy_is_checked() {
    const HOST: usize = 1;
    const DEVICE: usize = 2;
    let (_exclusive, _, stream) = start();
    let (array, memory, host) = (new_array(2, 0), cu_new!(cuMemAlloc_v2(128)), [0u8; 128]);
    let host = host.as_ptr() as usize;
    let copy = |(kind, address), [pitch, height]: [usize; 2], x, extent: [usize; 3]| {
        let source = [0, 0, 0, 0, kind, address, address, 0, 0, pitch, height];
        let target = [x, 0, 0, 0, 3, 0, 0, array, 0, 0, 0];
        let copy = [&source[..], &target, &extent].concat();
        cu!(cuMemcpy3DAsync_v2(copy.as_ptr(), &stream))
    };
    let (device, whole) = ((DEVICE, memory), [16, 4, 2]);
    assert_eq!([device, (HOST, host)].map(|source| copy(source, [16, 4], 0, whole)), [0; 2]);
    for source in [(DEVICE, host), (HOST, memory), (0, memory), (DEVICE, memory + 1)] {
        assert_eq!(copy(source, [16, 4], 0, whole), 1);
    }
    assert_eq!([[12, 4], [16, 3], [20, 4]].map(|rows| copy(device, rows, 0, whole)), [1; 3]);
    for (x, extent) in [(4, whole), (1, [4, 1, 1]), (0, [3, 1, 1]), (0, [4, 5, 1]), (0, [4, 1, 3])]
    {
        assert_eq!(copy(device, [4, 5], x, extent), 1);
    }
    stream.synchronize().unwrap();
}

fn surface_of(array: usize) -> Result<usize, u32> {
    let (mut resource, mut surface) = ([0usize; 18], 0usize);
    resource[1] = array;
    match cu!(cuSurfObjectCreate(&raw mut surface, &raw const resource)) {
        0 => Ok(surface),
        code => Err(code),
    }
}

fn register_image(rig: &Rig, flags: u32) -> usize {
    let texture = gl::texture(rig.gl(), glow::RGBA8, 4, 4).0.get();
    cu_new!(cuGraphicsGLRegisterImage(texture, glow::TEXTURE_2D, flags))
}

fn map_array(rig: &Rig, resource: usize) -> usize {
    assert_eq!(cu!(cuGraphicsMapResources(1, &raw const resource, &rig.stream)), 0);
    cu_new!(cuGraphicsSubResourceGetMappedArray(resource, 0, 0))
}

#[test]
fn a_surface_needs_its_flag() {
    let ((_exclusive, _, _), rig) = (start(), Rig::new("mapped"));
    assert_eq!([0, 2].map(|flags| surface_of(new_array(0, flags)).err()), [Some(1), None]);
    let mapped = |flags| map_array(&rig, register_image(&rig, flags));
    assert_eq!([0, 4].map(|flags| surface_of(mapped(flags)).err()), [Some(1), None]);
}

#[test]
fn an_equal_array_handle_does_not_keep_a_surface_valid() {
    assert_aborts("of an earlier mapping", || {
        let ((_exclusive, driver, _), rig) = (start(), Rig::new("mapped"));
        driver.set(c"stable_arrays", 1);
        let resource = register_image(&rig, 4);
        let array = map_array(&rig, resource);
        let surface = surface_of(array).unwrap();
        cu!(cuGraphicsUnmapResources(1, &raw const resource, &rig.stream));
        assert_eq!(map_array(&rig, resource), array);
        let kernel = rig.kernels.get("fill_surface");
        let mut launch = rig.stream.launch_builder(&kernel);
        unsafe { launch.arg(&surface).arg(&1).arg(&1).arg(&0).arg(&0).launch(ONE_THREAD) }.unwrap();
        rig.stream.synchronize().unwrap();
    });
}
