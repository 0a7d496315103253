//! Texture and renderbuffer storage: making it, and finding out what it is.
#![allow(unsafe_code)]

use glow::{HasContext, PixelUnpackData};

use super::format::{format_name, legacy, mismatch, supported};
use super::levels::{converted_format, count_levels, level_parameter, query_level};
use super::targets::{bind_as, wrong_target};
use crate::gl::{Gl, GlObject, ImageShape, ImageTarget, Part};
use crate::layout::PixelFormat;
use crate::layout::element::{element_count, zeroed};
use crate::{Error, PictureLayout, Result};

/// A GL image whose shape and format are known.
#[derive(Debug)]
pub(crate) struct Image {
    pub object: GlObject,
    pub shape: ImageShape,
    pub format: PixelFormat,
}

impl Image {
    /// Cleared, with immutable storage where GL has it, and sampling that works with any number of levels.
    pub(crate) fn create(gl: Gl<'_>, shape: ImageShape, format: PixelFormat) -> Result<Self> {
        if supported(format.internal).is_none() {
            return Err(mismatch(format.internal, format));
        }
        let image = Self { object: allocate(gl, shape, format.internal)?, shape, format };
        if shape.target != ImageTarget::Renderbuffer {
            let _bound = gl.bind(shape.target.binding(), image.object.name());
            set_default_sampling(gl, shape.target.gl_enum(), format, shape.levels);
        }
        image.clear(gl)?;
        Ok(image)
    }

    /// Sets colour to 0, and depth to 1 so that the first depth test passes.
    pub(crate) fn clear(&self, gl: Gl<'_>) -> Result<()> {
        let Self { object, shape, format } = self;
        let value = if *format == PixelFormat::DEPTH { 1f32 } else { 0.0 };
        let (layout, channel) = format.transfer();
        let _state = gl.unpack_from(0)?;
        let can_clear = shape.target != ImageTarget::Renderbuffer && gl.features().clear_texture;
        for level in 0..shape.levels {
            if let Some(clear) = gl.raw().glClearTexImage.filter(|_| can_clear) {
                let pixel = [value; 4];
                // SAFETY: no pixel has more than those 16 bytes.
                unsafe {
                    clear(object.name(), level as i32, layout, channel, pixel.as_ptr().cast())
                };
                continue;
            }
            let bytes = self.part_bytes(level)?;
            let mut words = zeroed::<f32>(bytes.div_ceil(4))?;
            words.fill(value);
            for layer in 0..shape.layers {
                self.write(gl, Part { level, layer }, &bytemuck::cast_slice(&words)[..bytes])?;
            }
        }
        Ok(())
    }

    /// With no `wanted` format it has its own, or one that GL converts that to.
    pub(crate) fn adopt(
        gl: Gl<'_>,
        object: GlObject,
        target: ImageTarget,
        wanted: Option<PixelFormat>,
    ) -> Result<Self> {
        check_target(gl, target)?;
        if target != ImageTarget::Renderbuffer && !gl.features().level_queries {
            return Err(Error::Unsupported(
                "GLES 3.0 cannot tell a texture's format; use GLES 3.1, or `create_image`".into(),
            ));
        }
        gl.check_no_display_list()?;
        let _bound = bind_as(gl, object.name(), target.binding())
            .ok_or_else(|| wrong_target(gl, &object, target))?;
        let is_texture = target != ImageTarget::Renderbuffer;
        // SAFETY: the base level is one value.
        let base_level =
            || unsafe { gl.get_tex_parameter_i32(target.gl_enum(), glow::TEXTURE_BASE_LEVEL) };
        if is_texture && base_level() != 0 {
            let problem = "the texture's GL_TEXTURE_BASE_LEVEL is not 0, and CUDA would see none of its pixels; set it to 0";
            return Err(Error::invalid("name", problem));
        }
        let first = query_level(gl, target, Part::default());
        if first.shape.width == 0 {
            return Err(Error::ZeroSize);
        } else if first.samples > 0 {
            let format = format!("{} with {} samples", format_name(first.internal), first.samples);
            let advice =
                "CUDA cannot register multisampled images. A `Capture` resolves and reads them."
                    .into();
            return Err(Error::UnsupportedFormat { format, advice });
        }
        let old = legacy(first.internal).filter(|_| is_texture && gl.features().is_compatibility);
        let modern = old.map_or(first.internal, |(modern, _)| modern);
        let format = match (wanted, PixelFormat::from_gl(modern)) {
            (Some(wanted), _) if wanted.internal != modern => return Err(mismatch(modern, wanted)),
            (Some(format), _) | (None, Some(format)) => format,
            (None, None) => converted_format(gl, target, modern)?,
        };
        let format = format.with_internal(first.internal);
        let levels = count_levels(gl, first.shape, format, first.shape.most_levels());
        if levels == 0 {
            return Err(Error::invalid("name", "the cube map's faces differ in size or format"));
        }
        Ok(Self { object, shape: first.shape.with_levels(levels), format })
    }

    /// Whether CUDA cannot map its format, so that GL converts it to and from [`format`](Self::format).
    pub(crate) fn is_converted(&self) -> bool {
        let internal = self.format.internal;
        let is_mappable = PixelFormat::from_gl(internal).is_some() || legacy(internal).is_some();
        !is_mappable && !self.object.is_owned()
    }

    /// Refuses a compressed texture, which GL would compress again or not take at all.
    pub(crate) fn check_writable(&self, gl: Gl<'_>) -> Result<()> {
        if !self.is_converted() {
            return Ok(());
        }
        let target = self.shape.target;
        let _bound = gl.bind(target.binding(), self.object.name());
        if level_parameter(gl, target, Part::default(), glow::TEXTURE_COMPRESSED) == 0 {
            return Ok(());
        }
        let advice = "A compressed texture can only be read; write to an uncompressed one.".into();
        Err(Error::UnsupportedFormat { format: format_name(self.format.internal), advice })
    }

    /// The format, size and row order of level 0.
    pub(crate) fn picture(&self) -> PictureLayout {
        self.shape.picture(0, self.format.plain())
    }

    /// Its format and shape, for errors.
    pub(crate) fn description(&self) -> String {
        format!("{} {}", format_name(self.format.internal), self.shape)
    }

    pub(crate) fn part_bytes(&self, level: u32) -> Result<usize> {
        let [width, height, depth] = self.shape.extent(level);
        element_count::<u8>(&[width, height, depth, self.format.pixel_bytes() as u32])
    }

    /// Checks that GL has neither deleted the image nor given it another size or format.
    pub(crate) fn check_storage(&self, gl: Gl<'_>) -> Result<()> {
        let Self { object, shape, format } = self;
        let changed = |found| {
            let registered = self.description();
            Err(Error::StorageChanged { name: object.name(), registered, found })
        };
        gl.check_no_display_list()?;
        let is_texture = shape.target != ImageTarget::Renderbuffer;
        if !object.exists(gl) {
            return changed("deleted".into());
        } else if object.is_owned() && is_texture && gl.features().texture_storage {
            return Ok(()); // Its storage is immutable.
        }
        let Some(_bound) = bind_as(gl, object.name(), shape.target.binding()) else {
            return changed("another kind of texture".into());
        };
        match count_levels(gl, *shape, *format, shape.levels) {
            levels if levels == shape.levels => Ok(()),
            levels => {
                let first = query_level(gl, shape.target, Part::default());
                changed(format!(
                    "{} {}",
                    format_name(first.internal),
                    first.shape.with_levels(levels.max(1))
                ))
            }
        }
    }
}

fn check_target(gl: Gl<'_>, target: ImageTarget) -> Result<()> {
    if target == ImageTarget::Rectangle && gl.features().is_es {
        return Err(Error::Unsupported("GLES has no rectangle textures; use a 2D texture".into()));
    }
    Ok(())
}

pub(crate) fn check_size(gl: Gl<'_>, shape: ImageShape) -> Result<()> {
    shape.validate()?;
    check_target(gl, shape.target)?;
    let longest = shape.width.max(shape.height).max(shape.depth);
    Error::check_limit(
        "an image's side",
        longest.into(),
        gl.integer(shape.target.size_limit_query()).into(),
    )?;
    Error::check_limit(
        "the number of layers",
        shape.layers.into(),
        gl.integer(glow::MAX_ARRAY_TEXTURE_LAYERS).into(),
    )
}

/// Storage with undefined contents. A renderbuffer can have any format, a texture a supported one.
pub(crate) fn allocate(gl: Gl<'_>, shape: ImageShape, internal: u32) -> Result<GlObject> {
    check_size(gl, shape)?;
    gl.check_no_display_list()?;
    let object = GlObject::create(gl, shape.target.kind())?;
    let _state = (gl.bind(shape.target.binding(), object.name()), gl.set_error_aside());
    let target = shape.target.gl_enum();
    let [levels, width, height, stack] =
        [shape.levels, shape.width, shape.height, shape.stack()].map(|n| n as i32);
    // SAFETY: the context has each call that is reached, and each query is one value.
    let (call, made) = unsafe {
        if shape.target == ImageTarget::Renderbuffer {
            gl.renderbuffer_storage(target, internal, width, height);
            (
                "glRenderbufferStorage",
                gl.get_renderbuffer_parameter_i32(target, glow::RENDERBUFFER_WIDTH),
            )
        } else if let Some(format) = supported(internal).filter(|_| !gl.features().texture_storage)
        {
            define_levels(gl, shape, format)?;
            ("glTexImage", (count_levels(gl, shape, format, shape.levels) == shape.levels).into())
        } else {
            if shape.target.is_stacked() {
                gl.tex_storage_3d(target, levels, internal, width, height, stack);
            } else {
                gl.tex_storage_2d(target, levels, internal, width, height);
            }
            ("glTexStorage", gl.get_tex_parameter_i32(target, glow::TEXTURE_IMMUTABLE_FORMAT))
        }
    };
    match (made == 0).then(|| gl.failure(call)) {
        None => Ok(object),
        Some(Error::Gl { code: glow::INVALID_ENUM, .. }) => Err(Error::UnsupportedFormat {
            format: format_name(internal),
            advice: "This GL context lacks it; use another format, or desktop GL.".into(),
        }),
        Some(error) => Err(error),
    }
}

/// What `glTexStorage` does to the bound texture, for a context that lacks it.
fn define_levels(gl: Gl<'_>, shape: ImageShape, format: PixelFormat) -> Result<()> {
    let _state = gl.unpack_from(0)?;
    let target = shape.target;
    let internal = format.internal as i32;
    let (layout, channel) = format.transfer();
    let none = || PixelUnpackData::Slice(None);
    // SAFETY: no pixels are given, and no unpack buffer is bound.
    unsafe {
        for level in 0..shape.levels {
            let [width, height, depth] = shape.extent(level).map(|side| side as i32);
            let level = level as i32;
            let stack = depth * shape.layers as i32;
            if target.is_stacked() {
                gl.tex_image_3d(
                    target.gl_enum(),
                    level,
                    internal,
                    width,
                    height,
                    stack,
                    0,
                    layout,
                    channel,
                    none(),
                );
            } else {
                for face in (0..shape.layers).map(|layer| target.face(layer)) {
                    gl.tex_image_2d(
                        face,
                        level,
                        internal,
                        width,
                        height,
                        0,
                        layout,
                        channel,
                        none(),
                    );
                }
            }
        }
        if target != ImageTarget::Rectangle {
            gl.tex_parameter_i32(
                target.gl_enum(),
                glow::TEXTURE_MAX_LEVEL,
                shape.levels as i32 - 1,
            );
        }
    }
    Ok(())
}

/// For the texture that is bound to `target`.
pub(crate) fn set_default_sampling(gl: Gl<'_>, target: u32, format: PixelFormat, levels: u32) {
    let (magnify, minify) = match (format.is_integer() || format == PixelFormat::DEPTH, levels > 1)
    {
        (true, false) => (glow::NEAREST, glow::NEAREST),
        (true, true) => (glow::NEAREST, glow::NEAREST_MIPMAP_NEAREST),
        (false, false) => (glow::LINEAR, glow::LINEAR),
        (false, true) => (glow::LINEAR, glow::LINEAR_MIPMAP_LINEAR),
    };
    for (name, value) in [
        (glow::TEXTURE_MAG_FILTER, magnify),
        (glow::TEXTURE_MIN_FILTER, minify),
        (glow::TEXTURE_WRAP_S, glow::CLAMP_TO_EDGE),
        (glow::TEXTURE_WRAP_T, glow::CLAMP_TO_EDGE),
        (glow::TEXTURE_WRAP_R, glow::CLAMP_TO_EDGE),
    ] {
        // SAFETY: no pointer is involved.
        unsafe { gl.tex_parameter_i32(target, name, value as i32) };
    }
}
