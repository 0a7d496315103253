//! Decides whether a shader may read an attachment where it is, which spares a blit.
//!
//! A shader reaches it by its GL name, and that name can be another object's: a framebuffer keeps a
//! deleted attachment, and NVIDIA's GL gives its name out again. So each object is proved once, and
//! is known afterwards by its label.
#![allow(unsafe_code)]

use glow::{HasContext, NativeTexture};

use super::attached::Attached;
use super::attachment::Aspect;
use super::reading::{Reading, clear};
use super::stage::Stage;
use crate::Result;
use crate::gl::image::format::{legacy, sized};
use crate::gl::{Binding, Gl, ImageShape, ImageTarget, Kind};

/// One capture may serve many cameras. But a window that is being resized makes new attachments for
/// each frame.
const MOST_PROOFS: usize = 256;

/// A framebuffer, an attachment point, and the number in an object's label.
type Claim = (u32, u32, u64);

/// Whether each claim that was tried is true.
#[derive(Debug, Default)]
pub(super) struct Proofs(Vec<(Claim, bool)>);

impl Proofs {
    /// The attachment, if a fetch from it by name gives the channels that a read of it would.
    pub(super) fn in_place(&mut self, reading: Reading<'_>) -> Option<Attached> {
        let source = reading.source;
        let attached = source.attached?;
        let claim = (reading.framebuffer, source.point, source.label?);
        if !is_plain(reading, attached) {
            return None;
        }
        let is_in_place = match self.0.iter().find(|proof| proof.0 == claim) {
            Some(&(_, is_true)) => is_true && has_plain_state(reading, attached),
            None => self.add(claim, reading, attached)?,
        };
        is_in_place.then_some(attached)
    }

    /// Tries a new claim. `None` if that cannot be done now.
    fn add(&mut self, claim: Claim, reading: Reading<'_>, attached: Attached) -> Option<bool> {
        let gl = reading.source.gl;
        // GL refuses a proof for many ordinary textures.
        let _quiet = gl.without_debug_output();
        let has_target = attached.kind != Kind::Texture || reading.source.is_2d_texture(attached);
        if has_target && !has_plain_state(reading, attached) {
            return None;
        }
        let _plain = gl.plain_blits().ok()?;
        let is_true = has_target && prove(reading, attached).unwrap_or(false);
        if self.0.len() == MOST_PROOFS {
            self.0.clear();
        }
        self.0.push((claim, is_true));
        Some(is_true)
    }
}

fn is_plain(reading: Reading<'_>, attached: Attached) -> bool {
    let source = reading.source;
    let has_channels = match source.aspect {
        Aspect::Color(_) => {
            // A fetch spreads luminance over three channels, and a read does not.
            let stored = source.stored_format.map(|it| sized(it, true).map_or(it, |sized| sized.0));
            source.has_channels_of(reading.format) && stored.and_then(legacy).is_none()
        }
        Aspect::Depth => true,
        Aspect::Stencil => false,
    };
    let can_sample = attached.kind == Kind::Texture || source.gl.features().renderbuffer_textures;
    has_channels && can_sample && reading.backdrop.is_none() && !reading.is_multisampled
}

/// Looks at the state of a 2D texture that a sampler object does not override.
fn has_plain_state(reading: Reading<'_>, texture: Attached) -> bool {
    const DEPTH_TEXTURE_MODE: u32 = 0x884b;
    if texture.kind != Kind::Texture {
        return true;
    }
    let gl = reading.source.gl;
    let _bound = gl.bind(ImageTarget::Texture2d.binding(), texture.name);
    // SAFETY: each of these parameters is one value.
    let get = |name| unsafe { gl.get_tex_parameter_i32(glow::TEXTURE_2D, name) } as u32;
    let is_swizzled = (0..4).any(|index| get(glow::TEXTURE_SWIZZLE_R + index) != glow::RED + index);
    let hides_depth = reading.source.aspect == Aspect::Depth
        && gl.features().is_compatibility
        && get(DEPTH_TEXTURE_MODE) == glow::ALPHA;
    get(glow::TEXTURE_BASE_LEVEL) == texture.level
        && get(glow::TEXTURE_MAX_LEVEL) >= texture.level
        && !is_swizzled
        && !hides_depth
}

fn gl_target(attached: Attached) -> u32 {
    if attached.kind == Kind::Texture { glow::TEXTURE_2D } else { glow::RENDERBUFFER }
}

/// Whether the name is that of the attachment. A pixel is changed through the name, looked at through
/// the framebuffer, and put back. This waits for GL.
fn prove(reading: Reading<'_>, attached: Attached) -> Result<bool> {
    let source = reading.source;
    let gl = source.gl;
    let one_pixel = ImageShape::renderbuffer(1, 1);
    let saved = Stage::new(gl, one_pixel, source.internal_format()?)?;
    let mark = Stage::new(gl, one_pixel, source.internal_format()?)?;
    let _marking = gl.bind(Binding::DrawFramebuffer, mark.framebuffer.name());
    let [saved_pixel, mark_pixel] = [&saved, &mark].map(|stage| Attached {
        kind: Kind::Renderbuffer,
        name: stage.storage.name(),
        level: 0,
    });

    let _pending = gl.set_error_aside();
    if !copy_first_pixel(gl, attached, saved_pixel) {
        return Ok(false);
    }
    let seen = [0, 1].map(|value| {
        clear(gl, source.aspect, reading.format, value);
        copy_first_pixel(gl, mark_pixel, attached);
        reading.first_pixel()
    });
    copy_first_pixel(gl, saved_pixel, attached);
    let [zero, one] = seen;
    Ok(zero? != one?)
}

/// Returns whether GL could. It refuses a texture that its own filter could not sample.
fn copy_first_pixel(gl: Gl<'_>, from: Attached, to: Attached) -> bool {
    let (Ok(source), Ok(target)) = (from.name.try_into(), to.name.try_into()) else { return false };
    let [source, target] = [source, target].map(NativeTexture);
    let [source_level, target_level] = [from.level as i32, to.level as i32];
    // SAFETY: the context has the call, and GL checks the ranges.
    #[rustfmt::skip]
    unsafe {
        gl.copy_image_sub_data(
            source, gl_target(from), source_level, 0, 0, 0,
            target, gl_target(to), target_level, 0, 0, 0,
            1, 1, 1,
        );
    };
    gl.take_error() == glow::NO_ERROR
}
