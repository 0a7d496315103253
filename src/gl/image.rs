//! Texture and renderbuffer storage: making it, and finding out what it is.

use glow::HasContext;

use super::context::Gl;
use super::format::{Format, format_name, mismatch};
use super::object::GlObject;
use super::shape::{ImageShape, ImageTarget, Part};
use crate::element::{element_count, zeroed};
use crate::error::{Error, Result};

/// A GL image whose shape and format are known.
#[derive(Debug)]
pub(crate) struct Image {
    pub object: GlObject,
    pub shape: ImageShape,
    pub format: Format,
}

/// What GL says about one level.
#[derive(PartialEq)]
struct Level {
    shape: ImageShape,
    internal: u32,
    samples: u32,
}

impl Image {
    /// Zeroed, with immutable storage and sampling that works with any number of levels.
    pub(crate) fn create(gl: Gl<'_>, shape: ImageShape, format: Format) -> Result<Self> {
        let image = Self { object: allocate(gl, shape, format.internal)?, shape, format };
        let is_texture = shape.target != ImageTarget::Renderbuffer;
        if is_texture {
            let _bound = gl.bind(shape.target.binding(), image.object.name());
            set_default_sampling(gl, shape.target.gl_enum(), format, shape.levels);
        }
        let (layout, channel) = format.transfer();
        for level in 0..shape.levels {
            if let Some(clear) =
                gl.raw().glClearTexImage.filter(|_| is_texture && gl.features().clear_texture)
            {
                // SAFETY: null means zeros.
                unsafe {
                    clear(image.object.name(), level as i32, layout, channel, std::ptr::null())
                };
            } else {
                let zeros = zeroed(image.part_bytes(level)?)?;
                (0..shape.layers)
                    .try_for_each(|layer| image.write(gl, Part { level, layer }, &zeros))?;
            }
        }
        Ok(image)
    }

    pub(crate) fn adopt(
        gl: Gl<'_>,
        object: GlObject,
        target: ImageTarget,
        format: Format,
    ) -> Result<Self> {
        check_target(gl, target)?;
        if target != ImageTarget::Renderbuffer && !gl.features().level_queries {
            return Err(Error::Unsupported(
                "GLES 3.0 cannot tell a texture's format; use GLES 3.1, or `create_image`".into(),
            ));
        }
        let _bound = bind_as(gl, &object, target).ok_or_else(|| {
            let hint = "a multisampled texture cannot be registered: read it with a `Capture`";
            Error::invalid(
                "target",
                format!("texture {} is no {} ({hint})", object.name(), target.name()),
            )
        })?;
        let first = query_level(gl, target, Part::default());
        if first.shape.width == 0 {
            return Err(Error::ZeroSize);
        } else if first.samples > 0 {
            let format = format!("{} with {} samples", format_name(first.internal), first.samples);
            let advice =
                "CUDA cannot register multisampled images. A `Capture` resolves and reads them."
                    .into();
            return Err(Error::UnsupportedFormat { format, advice });
        } else if first.internal != format.internal {
            return Err(mismatch(first.internal, format));
        }
        let levels = count_levels(gl, first.shape, format, first.shape.most_levels());
        if levels == 0 {
            return Err(Error::invalid("name", "the cube map's faces differ in size or format"));
        }
        Ok(Self { object, shape: first.shape.with_levels(levels), format })
    }

    pub(crate) fn part_bytes(&self, level: u32) -> Result<usize> {
        let [width, height, depth] = self.shape.extent(level);
        element_count::<u8>(&[width, height, depth, self.format.pixel_bytes() as u32])
    }

    /// Checks that GL has neither deleted the image nor given it another size or format.
    pub(crate) fn check_storage(&self, gl: Gl<'_>) -> Result<()> {
        let Self { object, shape, format } = self;
        let changed = |found| {
            let registered = format!("{} {shape}", format.name);
            Err(Error::StorageChanged { name: object.name(), registered, found })
        };
        if !object.exists(gl) {
            return changed("deleted".into());
        } else if object.is_owned() && shape.target != ImageTarget::Renderbuffer {
            return Ok(()); // Its storage is immutable.
        }
        let Some(_bound) = bind_as(gl, object, shape.target) else {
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

/// Storage of any format, with undefined contents.
pub(crate) fn allocate(gl: Gl<'_>, shape: ImageShape, internal: u32) -> Result<GlObject> {
    check_size(gl, shape)?;
    if !gl.features().texture_storage {
        return Err(Error::Unsupported(
            "creating images needs GL 4.2 or ARB_texture_storage".into(),
        ));
    }
    let object = GlObject::create(gl, shape.target.kind())?;
    let _bound = gl.bind(shape.target.binding(), object.name());
    let target = shape.target.gl_enum();
    let [levels, width, height, stack] =
        [shape.levels, shape.width, shape.height, shape.stack()].map(|n| n as i32);
    // SAFETY: see the module.
    let (call, made) = unsafe {
        if shape.target == ImageTarget::Renderbuffer {
            gl.renderbuffer_storage(target, internal, width, height);
            (
                "glRenderbufferStorage",
                gl.get_renderbuffer_parameter_i32(target, glow::RENDERBUFFER_WIDTH),
            )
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

/// For the texture that is bound to `target`.
pub(crate) fn set_default_sampling(gl: Gl<'_>, target: u32, format: Format, levels: u32) {
    let (magnify, minify) = match (format.is_integer(), levels > 1) {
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
        // SAFETY: see the module.
        unsafe { gl.tex_parameter_i32(target, name, value as i32) };
    }
}

/// Binds the object, unless it is a texture of another target, which GL refuses.
fn bind_as<'a>(gl: Gl<'a>, object: &GlObject, target: ImageTarget) -> Option<impl Sized + use<'a>> {
    let bound = gl.bind(target.binding(), object.name());
    if target.binding().get(gl) == object.name() {
        Some(bound)
    } else {
        let _our_own_error = gl.failure("glBindTexture");
        None
    }
}

/// How many of the bound image's first `most` levels have the sizes of `shape`, and that format.
fn count_levels(gl: Gl<'_>, shape: ImageShape, format: Format, most: u32) -> u32 {
    let faces = if shape.target == ImageTarget::CubeMap { 6 } else { 1 };
    let fits = |&level: &u32| {
        let [width, height, depth] = shape.extent(level);
        let expected = Level {
            shape: ImageShape { width, height, depth, levels: 1, ..shape },
            internal: format.internal,
            samples: 0,
        };
        (0..faces).all(|layer| query_level(gl, shape.target, Part { level, layer }) == expected)
    };
    (0..most).take_while(fits).count() as u32
}

fn query_level(gl: Gl<'_>, target: ImageTarget, part: Part) -> Level {
    if target == ImageTarget::Renderbuffer {
        // SAFETY: see the module.
        let get =
            |name| unsafe { gl.get_renderbuffer_parameter_i32(glow::RENDERBUFFER, name) as u32 };
        let shape =
            ImageShape::renderbuffer(get(glow::RENDERBUFFER_WIDTH), get(glow::RENDERBUFFER_HEIGHT));
        let internal =
            sized(get(glow::RENDERBUFFER_INTERNAL_FORMAT), || get(glow::RENDERBUFFER_RED_SIZE));
        return Level { shape, internal, samples: get(glow::RENDERBUFFER_SAMPLES) };
    }
    // SAFETY: `adopt` checked for level queries, and our own textures are never asked about.
    let get = |name| unsafe {
        gl.get_tex_level_parameter_i32(target.face(part.layer), part.level as i32, name) as u32
    };
    let shape = ImageShape::new(
        target,
        get(glow::TEXTURE_WIDTH),
        get(glow::TEXTURE_HEIGHT),
        get(glow::TEXTURE_DEPTH),
    );
    Level {
        shape,
        internal: sized(get(glow::TEXTURE_INTERNAL_FORMAT), || get(glow::TEXTURE_RED_SIZE)),
        samples: 0,
    }
}

/// Much code makes textures as plain `GL_RGBA`, and GL may report them so.
fn sized(internal: u32, red_bits: impl FnOnce() -> u32) -> u32 {
    let eight_bits = match internal {
        glow::RED => glow::R8,
        glow::RG => glow::RG8,
        glow::RGBA => glow::RGBA8,
        glow::SRGB_ALPHA => glow::SRGB8_ALPHA8,
        _ => return internal,
    };
    if red_bits() == 8 { eight_bits } else { internal }
}
