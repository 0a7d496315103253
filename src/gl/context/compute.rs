//! Compute shaders, run without disturbing the application's program or its storage buffers.
//!
//! They move pixels where GL's own copies are slow. A data-centre GPU draws with a few of its
//! processors and computes with all, so there a shader takes a tenth of a blit's time.
#![allow(unsafe_code)]

use std::num::NonZeroU32;

use glow::{HasContext, NativeProgram, NativeUniformLocation};

use crate::gl::{Binding, BufferTarget, Gl, GlObject, Undo};

/// What every shader starts with. `index()` counts the invocations, and `job.x` is their number.
const PRELUDE: &str = "
layout(local_size_x = 128) in;
layout(location = 0) uniform uvec4 job;
uint index() { return gl_GlobalInvocationID.y * 4096u + gl_GlobalInvocationID.x; }
";
const GROUP: u32 = 128;
const INVOCATIONS_IN_A_ROW: u32 = 4096;
/// This keeps every index within 32 bits.
const MOST_BYTES: u32 = 1 << 29;
/// GL promises this many rows of groups.
const MOST_ROWS: u32 = 65535;

/// Bytes of a buffer. They start at a multiple of 256.
#[derive(Clone, Copy)]
pub(in crate::gl) struct Range<'a> {
    pub buffer: &'a GlObject,
    pub offset: usize,
    pub bytes: usize,
}

/// A shader that can run now.
#[derive(Clone, Copy)]
pub(in crate::gl) struct Shader<'a> {
    gl: Gl<'a>,
    program: NativeProgram,
    invocations: u32,
}

impl<'a> Shader<'a> {
    /// `None` if it cannot make that many invocations over a buffer of `bytes` now. The context
    /// compiles `source` once for each `key`, which is a name and the number of a variant.
    pub(in crate::gl) fn ready(
        gl: Gl<'a>,
        key: (&'static str, u32),
        source: impl FnOnce() -> String,
        invocations: usize,
        bytes: usize,
    ) -> Option<Self> {
        let most_bytes = || gl.integer(glow::MAX_SHADER_STORAGE_BLOCK_SIZE).min(MOST_BYTES);
        // A `KHR_no_error` context cannot tell of conditional rendering, which drops a dispatch. GLES
        // has no other way to read depth.
        let can_run = gl.features().compute
            && bytes <= most_bytes() as usize
            && invocations <= (MOST_ROWS * INVOCATIONS_IN_A_ROW) as usize
            && can_change_program(gl)
            && gl.check_no_display_list().is_ok()
            && (gl.features().is_es || gl.features().reports_errors)
            && gl.check_unconditional().is_ok();
        if !can_run {
            return None;
        }
        let mut programs = gl.context().programs.borrow_mut();
        let program = (*programs.entry(key).or_insert_with(|| compile(gl, &source())))?;
        Some(Self { gl, program, invocations: invocations as u32 })
    }

    /// `buffers` take the storage bindings from 0 on, and `job` is the shader's `job.yzw`. A shader
    /// that samples has its sampler at location 1, and is given the `unit`.
    pub(in crate::gl) fn run<const N: usize>(
        self,
        buffers: [Range<'_>; N],
        job: [u32; 3],
        unit: Option<u32>,
    ) {
        let Self { gl, program, invocations } = self;
        let _generic = gl.bind(Binding::Buffer(BufferTarget::ShaderStorage), 0);
        let _indexed: [_; N] = std::array::from_fn(|index| bind(gl, index as u32, buffers[index]));
        let before = current_program(gl);
        gl.barrier(
            glow::TEXTURE_FETCH_BARRIER_BIT
                | glow::SHADER_IMAGE_ACCESS_BARRIER_BIT
                | glow::SHADER_STORAGE_BARRIER_BIT,
        );
        // SAFETY: the context has compute shaders, and ours stay inside the ranges that are bound.
        unsafe {
            gl.use_program(Some(program));
            gl.uniform_4_u32(Some(&NativeUniformLocation(0)), invocations, job[0], job[1], job[2]);
            if let Some(unit) = unit {
                gl.uniform_1_i32(Some(&NativeUniformLocation(1)), unit as i32);
            }
            let rows = invocations.div_ceil(INVOCATIONS_IN_A_ROW);
            gl.dispatch_compute(INVOCATIONS_IN_A_ROW / GROUP, rows, 1);
            gl.use_program(before);
        }
        // The application may use the result and the source in any way, and does not know of this shader.
        gl.barrier(glow::ALL_BARRIER_BITS);
    }
}

fn compile(gl: Gl<'_>, source: &str) -> Option<NativeProgram> {
    let version = if gl.features().is_es { "310 es" } else { "430" };
    // An extension must be asked for before any declaration.
    let (directives, code) = source.split_once("\n\n").unwrap_or(("", source));
    // SAFETY: the context has compute shaders, and the objects are ours.
    unsafe {
        let shader = gl.create_shader(glow::COMPUTE_SHADER).ok()?;
        gl.shader_source(shader, &format!("#version {version}\n{directives}{PRELUDE}{code}"));
        gl.compile_shader(shader);
        let program = gl.create_program().inspect(|&program| gl.attach_shader(program, shader));
        gl.delete_shader(shader);
        let program = program.ok()?;
        gl.link_program(program);
        if gl.get_program_link_status(program) {
            return Some(program);
        }
        log::warn!("GL refuses a shader, so copies are slower: {}", gl.get_shader_info_log(shader));
        gl.delete_program(program);
        None
    }
}

/// Until the result is dropped.
fn bind(gl: Gl<'_>, index: u32, range: Range<'_>) -> Undo<impl FnMut()> {
    const STORAGE: u32 = glow::SHADER_STORAGE_BUFFER;
    let raw = gl.raw();
    let queries = [
        glow::SHADER_STORAGE_BUFFER_BINDING,
        glow::SHADER_STORAGE_BUFFER_START,
        glow::SHADER_STORAGE_BUFFER_SIZE,
    ];
    let [name, start, bytes] = queries.map(|query| {
        let mut value = 0;
        // SAFETY: the context has storage buffers, and each query is one value.
        unsafe { (raw.glGetInteger64i_v)(query, index, &mut value) };
        value as isize
    });
    let set = move |name: u32, start: isize, bytes: isize| {
        let buffer = NonZeroU32::new(name).map(glow::NativeBuffer);
        // SAFETY: no pointer is involved.
        unsafe {
            match bytes {
                0 => gl.bind_buffer_base(STORAGE, index, buffer),
                _ => (raw.glBindBufferRange)(STORAGE, index, name, start, bytes),
            }
        }
    };
    set(range.buffer.name(), range.offset as isize, range.bytes as isize);
    Undo::new(move || set(name as u32, start, bytes))
}

fn current_program(gl: Gl<'_>) -> Option<NativeProgram> {
    NonZeroU32::new(gl.integer(glow::CURRENT_PROGRAM)).map(NativeProgram)
}

/// Whether the application's program can be put out of use and back with nothing lost.
fn can_change_program(gl: Gl<'_>) -> bool {
    if gl.integer(glow::TRANSFORM_FEEDBACK_ACTIVE) > gl.integer(glow::TRANSFORM_FEEDBACK_PAUSED) {
        return false;
    }
    let subroutines = gl.raw().glGetProgramStageiv.filter(|_| !gl.features().is_es);
    // Changing programs resets subroutine uniforms, and ends a program that was deleted while in use.
    let Some(program) = current_program(gl) else {
        return subroutines.is_none() || gl.integer(glow::PROGRAM_PIPELINE_BINDING) == 0;
    };
    use glow::*;
    let stages = [VERTEX_SHADER, TESS_CONTROL_SHADER, TESS_EVALUATION_SHADER, GEOMETRY_SHADER];
    // SAFETY: the program exists, desktop GL 4.3 has subroutines, and each query is one value.
    unsafe {
        let has_subroutines = |stage| {
            let mut count = 0;
            subroutines
                .inspect(|get| get(program.0.get(), stage, ACTIVE_SUBROUTINE_UNIFORMS, &mut count));
            count > 0
        };
        gl.get_program_parameter_i32(program, DELETE_STATUS) == 0
            && gl.get_program_link_status(program)
            && !stages.into_iter().chain([FRAGMENT_SHADER, COMPUTE_SHADER]).any(has_subroutines)
    }
}
