//! Raw GL, as an application would use it.

use cuda_gl_interop::cudarc::driver::DeviceRepr;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, Interop, Pixel, Result, RowOrder};

#[allow(unused_imports)]
pub use super::own_context::{DESKTOP, ES, OwnContext};

/// Calls a GL function that glow lacks: `call!(rig, c"name", argument => type, ...; result type)`.
#[allow(unused_macros)]
macro_rules! call {
    ($rig:expr, $name:expr $(, $argument:expr => $type:ty)* $(; $result:ty)?) => {
        std::mem::transmute::<*const std::ffi::c_void, extern "system" fn($($type),*) $(-> $result)?>(
            $rig.context.get_proc_address($name),
        )($($argument),*)
    };
}
#[allow(unused_imports)]
pub(crate) use call;

/// One capture, brought to the host.
pub fn capture<P: Pixel<Element: DeviceRepr>>(
    interop: &Interop,
    attachment: Attachment,
    [width, height]: [u32; 2],
    order: RowOrder,
) -> Result<Vec<P::Element>> {
    let (mut capture, stream) =
        (interop.create_capture::<P>(width, height)?, interop.cuda().new_stream()?);
    Ok(stream.clone_dtoh(&capture.map(attachment, order, &stream)?)?)
}

/// A square texture with mutable storage, and a level full of each of `values`.
pub fn levels(
    gl: &glow::Context,
    (internal, layout): (u32, u32),
    side: i32,
    values: &[u8],
) -> glow::Texture {
    unsafe {
        let (texture, target) = (gl.create_texture().unwrap(), glow::TEXTURE_2D);
        gl.bind_texture(target, Some(texture));
        for (level, &value) in (0..).zip(values) {
            let (side, bytes) = (side >> level, vec![value; (4 * side * side) as usize]);
            let pixels = glow::PixelUnpackData::Slice(Some(&bytes));
            gl.tex_image_2d(
                target,
                level,
                internal as i32,
                side,
                side,
                0,
                layout,
                glow::UNSIGNED_BYTE,
                pixels,
            );
        }
        gl.bind_texture(target, None);
        texture
    }
}

pub fn buffer(gl: &glow::Context, bytes: &[u8]) -> glow::Buffer {
    let buffer = unsafe { gl.create_buffer() }.unwrap();
    respecify(gl, buffer, bytes);
    buffer
}

pub fn respecify(gl: &glow::Context, buffer: glow::Buffer, bytes: &[u8]) {
    unsafe {
        gl.bind_buffer(glow::COPY_WRITE_BUFFER, Some(buffer));
        gl.buffer_data_u8_slice(glow::COPY_WRITE_BUFFER, bytes, glow::DYNAMIC_COPY);
        gl.bind_buffer(glow::COPY_WRITE_BUFFER, None);
    }
}

pub fn texture(gl: &glow::Context, internal: u32, width: i32, height: i32) -> glow::Texture {
    unsafe {
        let texture = gl.create_texture().unwrap();
        gl.bind_texture(glow::TEXTURE_2D, Some(texture));
        let (layout, channel) = match internal {
            glow::DEPTH24_STENCIL8 => (glow::DEPTH_STENCIL, glow::UNSIGNED_INT_24_8),
            glow::R32UI => (glow::RED_INTEGER, glow::UNSIGNED_INT),
            _ => (glow::RGBA, glow::UNSIGNED_BYTE),
        };
        if gl.version().is_embedded || gl.supported_extensions().contains("GL_ARB_texture_storage")
        {
            gl.tex_storage_2d(glow::TEXTURE_2D, 1, internal, width, height);
        } else {
            let none = glow::PixelUnpackData::Slice(None);
            gl.tex_image_2d(
                glow::TEXTURE_2D,
                0,
                internal as i32,
                width,
                height,
                0,
                layout,
                channel,
                none,
            );
        }
        gl.bind_texture(glow::TEXTURE_2D, None);
        texture
    }
}

/// Level 0 of an `R32UI` texture, in a way that GLES has too.
pub fn read_words(gl: &glow::Context, texture: glow::Texture, width: u32, height: u32) -> Vec<u32> {
    unsafe {
        let (slot, before) =
            (glow::READ_FRAMEBUFFER, gl.get_parameter_framebuffer(glow::READ_FRAMEBUFFER_BINDING));
        let framebuffer = gl.create_framebuffer().unwrap();
        gl.bind_framebuffer(slot, Some(framebuffer));
        gl.framebuffer_texture_2d(
            slot,
            glow::COLOR_ATTACHMENT0,
            glow::TEXTURE_2D,
            Some(texture),
            0,
        );
        let words = read_bound_words(gl, width, height);
        gl.bind_framebuffer(slot, before);
        gl.delete_framebuffer(framebuffer);
        words
    }
}

/// The same of the framebuffer that is bound for reading.
pub fn read_bound_words(gl: &glow::Context, width: u32, height: u32) -> Vec<u32> {
    let mut pixels = vec![[0u32; 4]; (width * height) as usize];
    let target = glow::PixelPackData::Slice(Some(bytemuck::cast_slice_mut(&mut pixels)));
    let (layout, channel) = (glow::RGBA_INTEGER, glow::UNSIGNED_INT);
    unsafe { gl.read_pixels(0, 0, width as i32, height as i32, layout, channel, target) };
    pixels.into_iter().map(|pixel| pixel[0]).collect()
}

pub fn renderbuffer(
    gl: &glow::Context,
    internal: u32,
    samples: i32,
    width: i32,
    height: i32,
) -> glow::Renderbuffer {
    unsafe {
        let renderbuffer = gl.create_renderbuffer().unwrap();
        gl.bind_renderbuffer(glow::RENDERBUFFER, Some(renderbuffer));
        gl.renderbuffer_storage_multisample(glow::RENDERBUFFER, samples, internal, width, height);
        gl.bind_renderbuffer(glow::RENDERBUFFER, None);
        renderbuffer
    }
}

/// Left bound. `attachments` pairs each attachment point with a format.
pub fn framebuffer(
    gl: &glow::Context,
    attachments: &[(u32, u32)],
    samples: i32,
    width: i32,
    height: i32,
) -> glow::Framebuffer {
    unsafe {
        let framebuffer = gl.create_framebuffer().unwrap();
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(framebuffer));
        for &(point, internal) in attachments {
            let storage = renderbuffer(gl, internal, samples, width, height);
            gl.framebuffer_renderbuffer(
                glow::FRAMEBUFFER,
                point,
                glow::RENDERBUFFER,
                Some(storage),
            );
        }
        assert_eq!(gl.check_framebuffer_status(glow::FRAMEBUFFER), glow::FRAMEBUFFER_COMPLETE);
        framebuffer
    }
}

/// Draws one triangle over the viewport with `fragment`. Left in use, with an empty vertex array bound.
pub fn full_screen_program(gl: &glow::Context, fragment: &str) -> glow::Program {
    let vertex = "void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }";
    program(gl, vertex, fragment)
}

/// Left in use, with an empty vertex array bound.
pub fn program(gl: &glow::Context, vertex: &str, fragment: &str) -> glow::Program {
    let header = if gl.version().is_embedded {
        "320 es\nprecision highp float; precision highp int; precision highp sampler2D; precision highp usampler2D;
        precision highp samplerBuffer; precision highp usamplerBuffer;"
    } else {
        "330"
    };
    unsafe {
        let program = gl.create_program().unwrap();
        for (kind, source) in [(glow::VERTEX_SHADER, vertex), (glow::FRAGMENT_SHADER, fragment)] {
            let shader = gl.create_shader(kind).unwrap();
            let usual = format!("#version {header}\n{source}");
            gl.shader_source(shader, if source.starts_with("#version") { source } else { &usual });
            gl.compile_shader(shader);
            assert!(gl.get_shader_compile_status(shader), "{}", gl.get_shader_info_log(shader));
            gl.attach_shader(program, shader);
        }
        gl.link_program(program);
        gl.use_program(Some(program));
        gl.bind_vertex_array(gl.create_vertex_array().ok());
        program
    }
}

const AWKWARD_STORE: [(u32, i32); 8] = [
    (glow::PACK_ALIGNMENT, 8),
    (glow::PACK_ROW_LENGTH, 99),
    (glow::PACK_SKIP_ROWS, 3),
    (glow::PACK_SKIP_PIXELS, 2),
    (glow::UNPACK_ALIGNMENT, 8),
    (glow::UNPACK_ROW_LENGTH, 77),
    (glow::UNPACK_SKIP_ROWS, 1),
    (glow::UNPACK_IMAGE_HEIGHT, 50),
];

/// Sets everything that could upset a transfer.
pub fn set_awkward_state(gl: &glow::Context) {
    unsafe {
        AWKWARD_STORE.iter().for_each(|&(name, value)| gl.pixel_store_i32(name, value));
        let other = buffer(gl, &[0; 4]);
        for target in [
            glow::PIXEL_PACK_BUFFER,
            glow::PIXEL_UNPACK_BUFFER,
            glow::COPY_READ_BUFFER,
            glow::COPY_WRITE_BUFFER,
        ] {
            gl.bind_buffer(target, Some(other));
        }
        gl.active_texture(glow::TEXTURE3);
        gl.bind_texture(glow::TEXTURE_2D, gl.create_texture().ok());
        gl.bind_renderbuffer(glow::RENDERBUFFER, gl.create_renderbuffer().ok());
        gl.scissor(1, 1, 1, 1);
        [glow::SCISSOR_TEST, glow::RASTERIZER_DISCARD, glow::FRAMEBUFFER_SRGB]
            .iter()
            .for_each(|&switch| gl.enable(switch));
    }
}

/// All the state that the crate touches.
pub fn state(gl: &glow::Context) -> Vec<(u32, i32)> {
    use glow::*;
    let names = [
        PIXEL_PACK_BUFFER_BINDING,
        PIXEL_UNPACK_BUFFER_BINDING,
        COPY_READ_BUFFER_BINDING,
        COPY_WRITE_BUFFER_BINDING,
        ACTIVE_TEXTURE,
        TEXTURE_BINDING_2D,
        TEXTURE_BINDING_3D,
        TEXTURE_BINDING_BUFFER,
        RENDERBUFFER_BINDING,
        READ_FRAMEBUFFER_BINDING,
        DRAW_FRAMEBUFFER_BINDING,
        READ_BUFFER,
        DRAW_BUFFER0,
        SCISSOR_TEST,
        RASTERIZER_DISCARD,
        FRAMEBUFFER_SRGB,
        DITHER,
    ];
    names
        .into_iter()
        .chain(AWKWARD_STORE.map(|(name, _)| name))
        .map(|name| (name, unsafe { gl.get_parameter_i32(name) }))
        .collect()
}
