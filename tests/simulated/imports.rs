//! The test driver's model of one allocation under both APIs, through bare calls.

use std::ffi::CString;
use std::ptr::null;

use cuda_gl_interop::ContextKind;
use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::glow::{self, HasContext};

use crate::bare::{assert_aborts, start};
use crate::support::kernels::ONE_THREAD;
use crate::support::{Rig, gl};
use crate::{cu, cu_new};

const BYTES: usize = 1 << 16;
const LAYERED: usize = 1;
const SURFACE: usize = 2;
const CUBE_MAP: usize = 4;
const DEFERRED: usize = 0x80;

macro_rules! gl {
    ($rig:expr, $name:ident($($argument:expr),*)) => {{
        let name = CString::new(stringify!($name)).unwrap();
        crate::call!($rig.context.get_proc_address(&name) $(, $argument)*);
    }};
}

fn new_rig(kind: ContextKind) -> Rig {
    Rig::of_kind("mapped", kind)
}

fn export(allocation: usize) -> usize {
    cu_new!(cuMemExportToShareableHandle(allocation, 1, 0))
}

fn memory_object(rig: &Rig, allocation: usize, is_dedicated: i32) -> u32 {
    let mut name = 0u32;
    gl!(rig, glCreateMemoryObjectsEXT(1, &raw mut name));
    gl!(rig, glMemoryObjectParameterivEXT(name, 0x9581, &raw const is_dedicated));
    gl!(rig, glImportMemoryFdEXT(name, BYTES, 0x9586, export(allocation)));
    name
}

/// A buffer of two bytes, bound as the target of copies, beside an ordinary one that is their source.
struct Buffer<'a> {
    rig: &'a Rig,
    /// The test driver's memory is the host's.
    memory: *mut [u8; 2],
}

impl<'a> Buffer<'a> {
    fn new(rig: &'a Rig, is_dedicated: i32) -> Self {
        let allocation = cu_new!(cuMemCreate(BYTES, 0, 0));
        let address = cu_new!(cuMemAddressReserve(BYTES, 0, 0, 0));
        cu!(cuMemMap(address, BYTES, 0, allocation, 0));
        cu!(cuMemSetAccess(address, BYTES, [1, 0, 3].as_ptr(), 1));
        unsafe {
            rig.gl().bind_buffer(glow::COPY_READ_BUFFER, Some(gl::buffer(rig.gl(), &[0; 2])));
            rig.gl().bind_buffer(glow::COPY_WRITE_BUFFER, rig.gl().create_buffer().ok());
        }
        let memory = memory_object(rig, allocation, is_dedicated);
        gl!(rig, glBufferStorageMemEXT(glow::COPY_WRITE_BUFFER, 2, memory, 0));
        Self { rig, memory: address as _ }
    }

    fn cuda_writes(&self, bytes: [u8; 2]) {
        unsafe { self.memory.write_volatile(bytes) }
    }

    fn cuda_sees(&self) -> [u8; 2] {
        unsafe { self.memory.read_volatile() }
    }

    fn read(&self, target: u32) -> [u8; 2] {
        let mut bytes = [0; 2];
        unsafe { self.rig.gl().get_buffer_sub_data(target, 0, &mut bytes) };
        bytes
    }

    fn gl_sees(&self) -> [u8; 2] {
        self.read(glow::COPY_WRITE_BUFFER)
    }

    fn copy_out(&self) -> [u8; 2] {
        gl!(
            self.rig,
            glCopyBufferSubData(glow::COPY_WRITE_BUFFER, glow::COPY_READ_BUFFER, 0, 0, 2)
        );
        self.read(glow::COPY_READ_BUFFER)
    }

    fn refresh(&self) {
        self.copy_out();
        gl!(
            self.rig,
            glCopyBufferSubData(glow::COPY_READ_BUFFER, glow::COPY_WRITE_BUFFER, 0, 0, 1)
        );
    }

    fn gl_writes_first(&self, byte: u8) {
        gl!(self.rig, glBufferSubData(glow::COPY_WRITE_BUFFER, 0, 1, &raw const byte));
    }
}

#[test]
fn gl_sees_cudas_writes_only_after_a_copy_into_the_buffer() {
    let ((_exclusive, driver, _), rig) = (start(), new_rig(ContextKind::Core));
    let buffer = Buffer::new(&rig, 1);
    let old = buffer.gl_sees();
    buffer.cuda_writes([1, 2]);
    assert_eq!((buffer.copy_out(), buffer.gl_sees()), ([1, 2], old));
    driver.set(c"no_refresh", 1);
    buffer.refresh();
    assert_eq!(buffer.gl_sees()[1], old[1]);
    driver.reset();
    buffer.refresh();
    assert_eq!(buffer.gl_sees(), [1, 2]);
}

#[test]
fn gls_writes_arrive_when_their_fence_is_seen_to_pass_and_a_stale_copy_reverts_cudas() {
    let ((_exclusive, _, _), rig) = (start(), new_rig(ContextKind::Core));
    let buffer = Buffer::new(&rig, 1);
    let old = buffer.gl_sees();
    buffer.cuda_writes([1, 2]);
    buffer.gl_writes_first(3);
    let fence = unsafe { rig.gl().fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0) }.unwrap();
    buffer.gl_writes_first(4);
    let poll = || unsafe { rig.gl().client_wait_sync(fence, 0, 0) } != glow::TIMEOUT_EXPIRED;
    assert_eq!((poll(), poll(), buffer.cuda_sees()), (false, false, [1, 2]));
    assert_eq!((poll(), buffer.cuda_sees()), (true, [3, old[1]]));
    gl!(rig, glFinish());
    assert_eq!(buffer.cuda_sees()[0], 4);
}

#[test]
fn an_import_that_is_not_dedicated_is_unbacked() {
    let ((_exclusive, _, _), rig) = (start(), new_rig(ContextKind::Core));
    let buffer = Buffer::new(&rig, 0);
    buffer.cuda_writes([1, 2]);
    assert_eq!(buffer.copy_out(), [0, 0]);
}

#[test]
fn cuda_may_not_write_before_a_fence_has_passed() {
    assert_aborts("CUDA wrote to a shared buffer", || {
        let ((_exclusive, _, _), rig) = (start(), new_rig(ContextKind::Core));
        let buffer = Buffer::new(&rig, 1);
        buffer.refresh();
        buffer.cuda_writes([1, 2]);
        gl!(rig, glFinish());
    });
}

/// GL's internal format, transfer format and type, then CUDA's format and channels, and a pixel's bytes.
#[derive(Clone, Copy)]
struct Format([u32; 3], [usize; 2], usize);

const R8: Format = Format([glow::R8, glow::RED, glow::UNSIGNED_BYTE], [1, 1], 1);
const RGBA8: Format = Format([glow::RGBA8, glow::RGBA, glow::UNSIGNED_BYTE], [1, 4], 4);
const RG32UI: Format = Format([glow::RG32UI, glow::RG_INTEGER, glow::UNSIGNED_INT], [3, 2], 8);
const SIDE: usize = 4;

fn descriptor(target: u32, Format(_, [format, channels], _): Format) -> [usize; 5] {
    let (depth, flags) = match target {
        glow::TEXTURE_2D => (0, 0),
        glow::TEXTURE_3D => (2, 0),
        glow::TEXTURE_2D_ARRAY => (3, LAYERED),
        _ => (6, CUBE_MAP),
    };
    [SIDE, SIDE, depth, format | channels << 32, flags | SURFACE]
}

/// A level's bytes in a row, rows and slices.
fn extent(array: usize, format: Format) -> [usize; 3] {
    let mut descriptor = [0usize; 5];
    cu!(cuArray3DGetDescriptor_v2(&raw mut descriptor, array));
    [descriptor[0] * format.2, descriptor[1], descriptor[2].max(1)]
}

fn copy(rig: &Rig, array: usize, format: Format, data: &mut [u8], to_array: bool) {
    let extent = extent(array, format);
    let host = [0, 0, 0, 0, 1, data.as_mut_ptr() as usize, 0, 0, 0, extent[0], extent[1]];
    let array = [0, 0, 0, 0, 3, 0, 0, array, 0, 0, 0];
    let copy =
        [if to_array { [host, array] } else { [array, host] }.as_flattened(), &extent].concat();
    assert_eq!(cu!(cuMemcpy3DAsync_v2(copy.as_ptr(), &rig.stream)), 0);
    rig.stream.synchronize().unwrap();
}

fn cuda_reads(rig: &Rig, array: usize, format: Format) -> Vec<u8> {
    let mut data = vec![0; extent(array, format).iter().product()];
    copy(rig, array, format, &mut data, false);
    data
}

/// A texture that is left bound, and the same memory as a mipmapped array.
fn import_texture(rig: &Rig, target: u32, format: Format, levels: usize) -> (u32, usize) {
    let (allocation, shape) = (cu_new!(cuMemCreate(BYTES, 0, 0)), descriptor(target, format));
    let handle = [1, export(allocation), 0, BYTES, 1];
    let external = cu_new!(cuImportExternalMemory(&raw const handle));
    let array = [&[0][..], &shape, &[levels]].concat();
    let mipmapped = cu_new!(cuExternalMemoryGetMappedMipmappedArray(external, array.as_ptr()));

    let texture = unsafe { rig.gl().create_texture() }.unwrap();
    unsafe { rig.gl().bind_texture(target, Some(texture)) };
    let (memory, internal) = (memory_object(rig, allocation, 1), format.0[0]);
    if matches!(target, glow::TEXTURE_2D | glow::TEXTURE_CUBE_MAP) {
        gl!(rig, glTexStorageMem2DEXT(target, levels, internal, SIDE, SIDE, memory, 0));
    } else {
        gl!(rig, glTexStorageMem3DEXT(target, levels, internal, SIDE, SIDE, shape[2], memory, 0));
    }
    assert_eq!(unsafe { rig.gl().get_error() }, 0);
    (texture.0.get(), mipmapped)
}

/// Whether CUDA's pattern in the second level reaches GL as it was. GL's clear must reach CUDA anyway.
fn layouts_agree(rig: &Rig, target: u32, format: Format) -> bool {
    let (texture, mipmapped) = import_texture(rig, target, format, 2);
    let ([_, layout, kind], level) = (format.0, cu_new!(cuMipmappedArrayGetLevel(mipmapped, 1)));
    let mut pattern: Vec<u8> = (1..).take(extent(level, format).iter().product()).collect();
    let gl_reads = |len: usize| {
        let mut data = vec![0u8; len];
        gl!(rig, glPixelStorei(glow::PACK_ALIGNMENT, 1));
        gl!(rig, glGetTextureImage(texture, 1, layout, kind, len, data.as_mut_ptr()));
        data
    };
    copy(rig, level, format, &mut pattern, true);
    assert_ne!(gl_reads(pattern.len()), pattern);
    gl!(rig, glMemoryBarrier(glow::ALL_BARRIER_BITS));
    let agree = gl_reads(pattern.len()) == pattern;

    (0..2).for_each(|level| gl!(rig, glClearTexImage(texture, level, layout, kind, null::<u8>())));
    assert_eq!(cuda_reads(rig, level, format), pattern);
    gl!(rig, glFinish());
    assert_eq!(cuda_reads(rig, level, format), vec![0; pattern.len()]);
    agree
}

#[test]
fn textures_of_each_shape_are_shared_but_some_layouts_differ() {
    use glow::{TEXTURE_2D, TEXTURE_2D_ARRAY, TEXTURE_3D, TEXTURE_CUBE_MAP};
    let ((_exclusive, driver, _), rig) = (start(), new_rig(ContextKind::Core));
    for target in [TEXTURE_2D, TEXTURE_3D, TEXTURE_2D_ARRAY, TEXTURE_CUBE_MAP] {
        assert!(layouts_agree(&rig, target, RGBA8) && layouts_agree(&rig, target, RG32UI));
        assert_eq!(layouts_agree(&rig, target, R8), target != TEXTURE_2D_ARRAY);
    }
    driver.set(c"scrambled_images", 1);
    assert!(!layouts_agree(&rig, TEXTURE_2D, RGBA8));
}

#[test]
fn cuda_reads_the_depth_that_gl_drew() {
    use glow::*;
    let (_exclusive, _, _) = start();
    for kind in [ContextKind::Core, ContextKind::Gles] {
        let rig = new_rig(kind);
        for (internal, cuda_format, bytes, expected) in [
            (DEPTH_COMPONENT32F, 0x20, 4, &1f32.to_le_bytes()[..]),
            (DEPTH_COMPONENT16, 2, 2, &[0xff; 2]),
            (DEPTH_COMPONENT24, 3, 4, &[0xff; 3]),
            (DEPTH24_STENCIL8, 3, 4, &[0xff; 3]),
        ] {
            let format = Format([internal, 0, 0], [cuda_format, 1], bytes);
            let (texture, mipmapped) = import_texture(&rig, TEXTURE_2D, format, 1);
            let level = cu_new!(cuMipmappedArrayGetLevel(mipmapped, 0));
            // Bits that GL cannot keep must not count as a change of GL's.
            let mut rubbish: Vec<u8> = (190..).take(SIDE * SIDE * bytes).collect();
            copy(&rig, level, format, &mut rubbish, true);
            gl!(rig, glMemoryBarrier(ALL_BARRIER_BITS));
            gl!(rig, glFinish());
            assert_eq!(cuda_reads(&rig, level, format), rubbish);

            unsafe { rig.gl().bind_framebuffer(FRAMEBUFFER, rig.gl().create_framebuffer().ok()) };
            gl!(rig, glFramebufferTexture2D(FRAMEBUFFER, DEPTH_ATTACHMENT, TEXTURE_2D, texture, 0));
            gl!(rig, glClear(DEPTH_BUFFER_BIT));
            gl!(rig, glFinish());
            let depths = cuda_reads(&rig, level, format);
            assert!(depths.chunks(bytes).all(|pixel| pixel.ends_with(expected)), "{depths:x?}");
        }
    }
}

#[test]
fn only_a_deferred_array_has_memory_requirements() {
    let (_exclusive, _, _) = start();
    for (flags, code) in [(0, 1), (DEFERRED, 0)] {
        let (shape, mut needs) = ([64, 64, 2, 1 | 1 << 32, LAYERED | flags], [0usize; 4]);
        let mipmapped = cu_new!(cuMipmappedArrayCreate(&raw const shape, 2));
        assert_eq!(cu!(cuMipmappedArrayGetMemoryRequirements(&raw mut needs, mipmapped, 0)), code);
        assert!(code != 0 || needs[0] >= 2 * (64 * 64 + 32 * 32));
        assert_eq!(cu!(cuMipmappedArrayDestroy(mipmapped)), 0);
    }
}

#[test]
fn a_mapped_texture_is_the_same_memory_whole_and_by_layer() {
    let ((_exclusive, _, _), rig) = (start(), new_rig(ContextKind::Core));
    let (target, mut texture) = (glow::TEXTURE_2D_ARRAY, 0u32);
    gl!(rig, glCreateTextures(target, 1, &raw mut texture));
    gl!(rig, glTextureStorage3D(texture, 2, glow::RGBA8, 2, 2, 6));
    let resource = cu_new!(cuGraphicsGLRegisterImage(texture, target, 0));
    cu!(cuGraphicsMapResources(1, &raw const resource, &rig.stream));
    let mipmapped = cu_new!(cuGraphicsResourceGetMappedMipmappedArray(resource));
    let mut faces: Vec<u8> = (0..24).collect();
    copy(&rig, cu_new!(cuMipmappedArrayGetLevel(mipmapped, 1)), RGBA8, &mut faces, true);
    let last = cu_new!(cuGraphicsSubResourceGetMappedArray(resource, 5, 1));
    assert_eq!(cuda_reads(&rig, last, RGBA8), faces[20..]);
    cu!(cuGraphicsUnmapResources(1, &raw const resource, &rig.stream));
    let mut seen = [0u8; 24];
    gl!(rig, glGetTextureImage(texture, 1, glow::RGBA, glow::UNSIGNED_BYTE, 24, &raw mut seen));
    assert_eq!((&seen[..], unsafe { rig.gl().get_error() }), (&faces[..], 0));
}

#[test]
fn a_flat_access_to_a_layered_array_aborts() {
    assert_aborts("another kind of array", || {
        let ((_exclusive, _, _), rig) = (start(), new_rig(ContextKind::Core));
        let (shape, mut resource) = (descriptor(glow::TEXTURE_2D_ARRAY, RGBA8), [0usize; 18]);
        resource[1] = cu_new!(cuArray3DCreate_v2(&raw const shape));
        let surface = cu_new!(cuSurfObjectCreate(&raw const resource));
        let kernel = rig.kernels.get("fill_surface");
        let mut launch = rig.stream.launch_builder(&kernel);
        unsafe { launch.arg(&surface).arg(&1).arg(&1).arg(&0).arg(&0).launch(ONE_THREAD) }.unwrap();
        rig.stream.synchronize().unwrap();
    });
}
