//! Packs a depth texture into a buffer with a compute shader. NVIDIA's `glReadPixels` converts depth
//! on the CPU, and GLES has no such read at all.
#![allow(unsafe_code)]

use std::num::NonZeroU32;

use glow::{HasContext, NativeProgram, NativeSampler};

use crate::gl::{Binding, BufferTarget, Gl, GlObject, ImageTarget, Kind, Undo};
use crate::layout::PixelFormat;
use crate::{Error, Result, RowOrder};

/// An invocation writes one word: a float, or two 16-bit values.
const SHADER: &str = "
layout(local_size_x = 128) in;
uniform highp sampler2D depth;
uniform ivec3 job; // The number of words, the pixels in each, and whether to turn over.
layout(std430, binding = 0) writeonly buffer Target { uint words[]; };

float pixel(int index) {
    ivec2 size = textureSize(depth, 0), at = ivec2(index % size.x, index / size.x);
    return texelFetch(depth, job.z == 1 ? ivec2(at.x, size.y - 1 - at.y) : at, 0).r;
}

void main() {
    int word = int(gl_GlobalInvocationID.y * 4096u + gl_GlobalInvocationID.x);
    if (word >= job.x) return;
    if (job.y == 1) words[word] = floatBitsToUint(pixel(word));
    else words[word] = packUnorm2x16(vec2(pixel(2 * word), pixel(2 * word + 1)));
}";
const WORDS_IN_A_ROW: u32 = 4096;

#[derive(Debug)]
pub(super) struct DepthShader {
    program: GlObject,
    depth: Option<glow::UniformLocation>,
    job: Option<glow::UniformLocation>,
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

impl DepthShader {
    pub(super) fn can_pack(gl: Gl<'_>, [width, height]: [u32; 2], format: PixelFormat) -> bool {
        let bytes = u64::from(width) * u64::from(height) * format.pixel_bytes() as u64;
        let most = || gl.integer(glow::MAX_SHADER_STORAGE_BLOCK_SIZE).min(1 << 29);
        gl.features().compute
            && bytes.is_multiple_of(4)
            && bytes <= most().into()
            && can_change_program(gl)
    }

    pub(super) fn new(gl: Gl<'_>) -> Result<Self> {
        let version = if gl.features().is_es { "310 es" } else { "430" };
        let object = GlObject::create(gl, Kind::Program)?;
        let program = NativeProgram(object.id());
        // SAFETY: `can_pack` has seen compute shaders, and the objects are ours.
        unsafe {
            let shader =
                gl.create_shader(glow::COMPUTE_SHADER).map_err(|_| gl.failure("glCreateShader"))?;
            gl.shader_source(shader, &format!("#version {version}{SHADER}"));
            gl.compile_shader(shader);
            gl.attach_shader(program, shader);
            gl.link_program(program);
            gl.delete_shader(shader);
            if !gl.get_program_link_status(program) {
                let log = gl.get_program_info_log(program);
                return Err(Error::Unsupported(format!("GL refuses the depth shader: {log}")));
            }
            let [depth, job] = ["depth", "job"].map(|name| gl.get_uniform_location(program, name));
            Ok(Self { program: object, depth, job })
        }
    }

    /// For a size and format that it [`can_pack`](Self::can_pack), and a buffer that holds them.
    pub(super) fn pack(
        &self,
        gl: Gl<'_>,
        (texture, size): (&GlObject, [u32; 2]),
        (buffer, offset): (&GlObject, usize),
        (format, order): (PixelFormat, RowOrder),
    ) {
        const STORAGE: u32 = glow::SHADER_STORAGE_BUFFER;
        let pixels_in_word = 4 / format.pixel_bytes() as u32;
        let words = size[0] * size[1] / pixels_in_word;
        let unit = gl.integer(glow::ACTIVE_TEXTURE) - glow::TEXTURE0;
        let sampler = NonZeroU32::new(gl.integer(glow::SAMPLER_BINDING)).map(NativeSampler);
        let program = current_program(gl);
        let raw = gl.raw();
        let _bound = (
            gl.bind(ImageTarget::Texture2d.binding(), texture.name()),
            gl.bind(Binding::Buffer(BufferTarget::ShaderStorage), 0),
        );
        // SAFETY: the context has compute shaders, each query is one value, and the shader writes
        // no further than the range that is bound.
        unsafe {
            let [name, start, bytes] = [
                glow::SHADER_STORAGE_BUFFER_BINDING,
                glow::SHADER_STORAGE_BUFFER_START,
                glow::SHADER_STORAGE_BUFFER_SIZE,
            ]
            .map(|query| {
                let mut value = 0;
                (raw.glGetInteger64i_v)(query, 0, &mut value);
                value as isize
            });
            let _restored = Undo::new(|| {
                gl.use_program(program);
                gl.bind_sampler(unit, sampler);
                match bytes {
                    0 => gl.bind_buffer_base(
                        STORAGE,
                        0,
                        NonZeroU32::new(name as u32).map(glow::NativeBuffer),
                    ),
                    _ => (raw.glBindBufferRange)(STORAGE, 0, name as u32, start, bytes),
                }
            });
            gl.use_program(Some(NativeProgram(self.program.id())));
            gl.bind_sampler(unit, None);
            (raw.glBindBufferRange)(STORAGE, 0, buffer.name(), offset as isize, 4 * words as isize);
            gl.uniform_1_i32(self.depth.as_ref(), unit as i32);
            let turns_over = (order == RowOrder::TopFirst).into();
            gl.uniform_3_i32(self.job.as_ref(), words as i32, pixels_in_word as i32, turns_over);
            gl.dispatch_compute(WORDS_IN_A_ROW / 128, words.div_ceil(WORDS_IN_A_ROW), 1);
        }
        // The application may use the buffer in any way, and does not know of this shader.
        gl.barrier(glow::ALL_BARRIER_BITS);
        buffer.has_queued_write.set(true);
    }
}
