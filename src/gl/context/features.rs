//! What a GL context is, and what it can do.
#![allow(unsafe_code)]

use std::ffi::CStr;

use glow::HasContext;

use super::target::NEVER;
use crate::gl::{BufferTarget, Since};
use crate::sys::gl::RawGl;
use crate::sys::platform::IS_WINDOWS;
use crate::{Error, Result};

const COMPUTE_EXTENSIONS: &str = "ARB_compute_shader ARB_shader_storage_buffer_object \
    ARB_shader_image_load_store ARB_transform_feedback2 ARB_separate_shader_objects \
    ARB_shader_subroutine ARB_tessellation_shader";
const IN_PLACE_EXTENSIONS: &str =
    "ARB_texture_barrier ARB_copy_image ARB_direct_state_access KHR_debug";

#[derive(Debug)]
pub(crate) struct Features {
    pub is_es: bool,
    pub is_compatibility: bool,
    /// False in a `KHR_no_error` context.
    pub reports_errors: bool,
    pub direct_state_access: bool,
    /// Whether a texture can be asked for its target.
    pub has_target_query: bool,
    pub clear_texture: bool,
    pub copy_image: bool,
    pub compute: bool,
    /// Whether a shader can be made sure of an attachment, and read it while it is bound.
    pub reads_in_place: bool,
    pub renderbuffer_textures: bool,
    pub stencil_texturing: bool,
    pub is_nvidia: bool,
    pub layered_framebuffers: bool,
    pub immutable_buffers: bool,
    pub texture_storage: bool,
    pub buffer_textures: bool,
    pub level_queries: bool,
    pub memory_barriers: bool,
    pub memory_objects: bool,
    pub memory_descriptors: bool,
    pub conditional_render: bool,
    pub conservative_queries: bool,
    pub query_buffers: bool,
    pub viewport_arrays: bool,
    pub indexed_masks: bool,
    pub exclusive_scissor: bool,
    pub window_rectangles: bool,
    pub srgb_write_control: bool,
    pub imaging: bool,
    pub pack_invert: bool,
    pub pack_reverse: bool,
    pub buffer_targets: Vec<BufferTarget>,
}

impl Features {
    /// # Safety
    /// The context of `gl` is current.
    pub(crate) unsafe fn of(gl: &glow::Context) -> Self {
        const NO_ERROR_FLAG: u32 = 0x8;
        let version = gl.version();
        let is_es = version.is_embedded;
        let since = |first: Since| (version.major, version.minor) >= first[usize::from(is_es)];
        let has = |extension: &str| gl.supported_extensions().contains(extension);
        // SAFETY: the caller's promise, and each of these is one value.
        let has_bit = |name, bit| unsafe { gl.get_parameter_i32(name) } as u32 & bit != 0;
        // A context that was made without a version, as GLFW's default is, may name no profile.
        let has_old_functions = || {
            has_bit(glow::CONTEXT_PROFILE_MASK, glow::CONTEXT_COMPATIBILITY_PROFILE_BIT)
                || !has_bit(glow::CONTEXT_PROFILE_MASK, glow::CONTEXT_CORE_PROFILE_BIT)
                    && !has_bit(glow::CONTEXT_FLAGS, glow::CONTEXT_FLAG_FORWARD_COMPATIBLE_BIT)
        };
        let is_compatibility = !is_es && has_old_functions();
        let indexed_state = since([(3, 0), (3, 2)]);
        // NVIDIA's GL gives the very version that was asked for, and the rest as extensions.
        let has_all = |names: &str| names.split(' ').all(|name| has(&format!("GL_{name}")));
        let compute = since([(4, 3), (3, 1)]) || has_all(COMPUTE_EXTENSIONS);
        let reports_errors =
            !(since([(3, 0), (3, 2)]) && has_bit(glow::CONTEXT_FLAGS, NO_ERROR_FLAG));
        Self {
            is_es,
            is_compatibility,
            reports_errors,
            direct_state_access: since([(4, 5), NEVER]) || has("GL_ARB_direct_state_access"),
            // Mesa answers it only in a core context.
            has_target_query: since([(4, 5), NEVER]) && !is_compatibility,
            clear_texture: since([(4, 4), NEVER]),
            copy_image: since([(4, 3), (3, 2)]) || has("GL_ARB_copy_image"),
            compute,
            reads_in_place: compute
                && reports_errors
                && (since([(4, 5), NEVER]) || has_all(IN_PLACE_EXTENSIONS)),
            stencil_texturing: since([(4, 3), (3, 1)]) || has("GL_ARB_stencil_texturing"),
            renderbuffer_textures: has("GL_NV_explicit_multisample"),
            // SAFETY: the caller's promise.
            is_nvidia: unsafe { gl.get_parameter_string(glow::VENDOR) }.starts_with("NVIDIA"),
            layered_framebuffers: since([(3, 2), (3, 2)]),
            immutable_buffers: since([(4, 4), NEVER])
                || has("GL_ARB_buffer_storage")
                || has("GL_EXT_buffer_storage"),
            texture_storage: since([(4, 2), (3, 0)]) || has("GL_ARB_texture_storage"),
            buffer_textures: since(BufferTarget::Texture.since()),
            level_queries: since([(3, 3), (3, 1)]),
            memory_barriers: since([(4, 2), (3, 1)]) || has("GL_ARB_shader_image_load_store"),
            memory_objects: has("GL_EXT_memory_object"),
            memory_descriptors: !IS_WINDOWS && has("GL_EXT_memory_object_fd"),
            conditional_render: !is_es || has("GL_NV_conditional_render"),
            conservative_queries: since([(4, 3), (3, 0)]) || has("GL_ARB_ES3_compatibility"),
            query_buffers: since([(4, 5), NEVER])
                || has_all("ARB_query_buffer_object ARB_direct_state_access"),
            viewport_arrays: since([(4, 1), NEVER])
                || indexed_state
                    && ["GL_ARB_viewport_array", "GL_OES_viewport_array", "GL_NV_viewport_array"]
                        .into_iter()
                        .any(has),
            indexed_masks: indexed_state,
            exclusive_scissor: has("GL_NV_scissor_exclusive"),
            window_rectangles: has("GL_EXT_window_rectangles"),
            srgb_write_control: has("GL_EXT_sRGB_write_control"),
            imaging: is_compatibility && has("GL_ARB_imaging"),
            pack_invert: has("GL_MESA_pack_invert"),
            pack_reverse: has("GL_ANGLE_pack_reverse_row_order"),
            buffer_targets: BufferTarget::ALL
                .iter()
                .copied()
                .filter(|target| {
                    since(target.since()) || target.extensions().iter().any(|name| has(name))
                })
                .collect(),
        }
    }
}

/// # Safety
/// The context of `raw` is current.
pub(crate) unsafe fn gl_string(raw: &RawGl, name: u32) -> Option<String> {
    // SAFETY: the caller's promise; GL returns null or a static string.
    unsafe {
        let text = (raw.glGetString)(name);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// Refuses what is too old, and any version string that glow would panic on.
pub(crate) fn check_version(text: &str) -> Result<()> {
    let (rest, least) =
        text.strip_prefix("OpenGL ES ").map_or((text, (3, 3)), |rest| (rest, (3, 0)));
    let mut numbers = rest.split([' ', '.']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor)))
            if (major, minor) >= least
                && !rest.contains(" ES ")
                && !rest.contains(char::REPLACEMENT_CHARACTER) =>
        {
            Ok(())
        }
        _ => Err(Error::Unsupported(format!(
            "the GL version is \"{text}\"; ask for GL 3.3 or GLES 3.0 or later"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn versions() {
        for good in
            ["3.3.0 NVIDIA 580.1", "4.5 (Core Profile) Mesa 22.3.6", "OpenGL ES 3.0.0 (ANGLE 2.1)"]
        {
            assert!(check_version(good).is_ok(), "{good}");
        }
        for bad in ["", "3.2 Mesa", "1.1.0", "OpenGL ES 2.0", "OpenGL ES-CM 1.1", "4", "4.6 x ES y"]
        {
            assert!(check_version(bad).is_err(), "{bad}");
        }
    }
}
