//! What a GL context is, and what it can do.

use std::ffi::CStr;

use glow::HasContext;

use super::binding::BufferTarget;
use crate::error::{Error, Result};
use crate::sys::gl::RawGl;

#[derive(Debug)]
pub(crate) struct Features {
    pub is_es: bool,
    pub direct_state_access: bool,
    pub clear_texture: bool,
    pub immutable_buffers: bool,
    pub texture_storage: bool,
    pub level_queries: bool,
    pub memory_objects: bool,
    pub memory_descriptors: bool,
    pub buffer_targets: Vec<BufferTarget>,
}

/// The first versions of GL and of GLES that have something.
pub(crate) type Since = [(u32, u32); 2];
pub(crate) const NEVER: (u32, u32) = (u32::MAX, 0);

impl Features {
    pub(crate) fn of(gl: &glow::Context) -> Self {
        let version = gl.version();
        let since = |first: Since| {
            (version.major, version.minor) >= first[usize::from(version.is_embedded)]
        };
        let has = |extension: &str| gl.supported_extensions().contains(extension);
        Self {
            is_es: version.is_embedded,
            direct_state_access: since([(4, 5), NEVER]),
            clear_texture: since([(4, 4), NEVER]),
            immutable_buffers: since([(4, 4), NEVER])
                || has("GL_ARB_buffer_storage")
                || has("GL_EXT_buffer_storage"),
            texture_storage: since([(4, 2), (3, 0)]) || has("GL_ARB_texture_storage"),
            level_queries: since([(3, 3), (3, 1)]),
            memory_objects: has("GL_EXT_memory_object"),
            memory_descriptors: has("GL_EXT_memory_object_fd"),
            buffer_targets: BufferTarget::ALL
                .iter()
                .copied()
                .filter(|target| since(target.since()))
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
