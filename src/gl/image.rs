//! Texture and renderbuffer storage: making it, and finding out what it is.
#![allow(unsafe_code)]

use glow::{HasContext, PixelUnpackData};

use super::format::{
    format_name, holding, is_depth, legacy, mismatch, sized, supported, unmappable,
};
use super::{Binding, Gl, GlObject, ImageShape, ImageTarget, Part};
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

/// What GL says about one level.
#[derive(PartialEq)]
struct Level {
    shape: ImageShape,
    internal: u32,
    samples: u32,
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
    let (target, internal, (layout, channel)) =
        (shape.target, format.internal as i32, format.transfer());
    let none = || PixelUnpackData::Slice(None);
    // SAFETY: no pixels are given, and no unpack buffer is bound.
    unsafe {
        for level in 0..shape.levels {
            let [width, height, depth] = shape.extent(level).map(|side| side as i32);
            let (level, stack) = (level as i32, depth * shape.layers as i32);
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

/// Binds the object, unless it is a texture of another target, which GL refuses.
pub(super) fn bind_as(gl: Gl<'_>, name: u32, binding: Binding) -> Option<impl Sized> {
    let _pending = gl.set_error_aside();
    let bound = gl.bind(binding, name);
    if binding.get(gl) == name {
        return Some(bound);
    }
    drop(bound);
    let _our_own_error = gl.failure("glBindTexture");
    None
}

macro_rules! texture_targets {
    ($($($target:ident $query:ident),* => $advice:expr;)*) => {
        &[$($((glow::$target, glow::$query, stringify!($target), $advice),)*)*]
    };
}

/// Every target, its binding query, its name, and what to do if it was not the one expected.
const TEXTURE_TARGETS: &[(u32, u32, &str, &str)] = texture_targets! {
    TEXTURE_2D TEXTURE_BINDING_2D, TEXTURE_RECTANGLE TEXTURE_BINDING_RECTANGLE,
    TEXTURE_2D_ARRAY TEXTURE_BINDING_2D_ARRAY, TEXTURE_CUBE_MAP TEXTURE_BINDING_CUBE_MAP,
    TEXTURE_3D TEXTURE_BINDING_3D => "adopt it with that target";
    TEXTURE_2D_MULTISAMPLE TEXTURE_BINDING_2D_MULTISAMPLE,
    TEXTURE_2D_MULTISAMPLE_ARRAY TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY =>
        "CUDA cannot register a multisampled texture, so read it with a `Capture`";
    TEXTURE_BUFFER TEXTURE_BINDING_BUFFER => "adopt its buffer";
    TEXTURE_1D TEXTURE_BINDING_1D, TEXTURE_1D_ARRAY TEXTURE_BINDING_1D_ARRAY,
    TEXTURE_CUBE_MAP_ARRAY TEXTURE_BINDING_CUBE_MAP_ARRAY =>
        "CUDA cannot register that, so use a 2D texture or an array of them";
};

/// The target that a texture really has, its name, and the advice. Before GL 4.5 only binding it can tell.
fn find_target(gl: Gl<'_>, texture: u32) -> Option<(u32, &'static str, &'static str)> {
    let direct = gl.raw().glGetTextureParameteriv.filter(|_| gl.features().has_target_query);
    let told = direct.map(|query| {
        let mut target = 0;
        // SAFETY: the texture exists, and its target is one value.
        unsafe { query(texture, glow::TEXTURE_TARGET, &mut target) };
        target as u32
    });
    let found = TEXTURE_TARGETS.iter().find(|&&(target, query, ..)| match told {
        Some(told) => target == told,
        None => bind_as(gl, texture, Binding::Texture { target, query }).is_some(),
    });
    found.map(|&(target, _, name, advice)| (target, name, advice))
}

pub(super) fn has_target(gl: Gl<'_>, texture: u32, target: ImageTarget) -> bool {
    find_target(gl, texture).is_some_and(|(found, ..)| found == target.gl_enum())
}

fn wrong_target(gl: Gl<'_>, texture: &GlObject, wanted: ImageTarget) -> Error {
    let name = texture.name();
    let wanted = wanted.name();
    let problem = match find_target(gl, name) {
        Some((_, found, advice)) => {
            format!("texture {name} is a GL_{found}, not a {wanted}; {advice}")
        }
        None => format!("texture {name} is no {wanted}"),
    };
    Error::invalid("target", problem)
}

impl ImageTarget {
    /// Asks GL what kind a texture is.
    pub(crate) fn of(gl: Gl<'_>, texture: &GlObject) -> Result<Self> {
        gl.check_no_display_list()?;
        let found = find_target(gl, texture.name()).map(|(target, ..)| target);
        let kinds =
            [Self::Texture2d, Self::Rectangle, Self::Array2d, Self::CubeMap, Self::Texture3d];
        let kind = kinds.into_iter().find(|kind| Some(kind.gl_enum()) == found);
        kind.ok_or_else(|| wrong_target(gl, texture, Self::Texture2d))
    }
}

/// How many of the bound image's first `most` levels have the sizes of `shape`, and that format.
fn count_levels(gl: Gl<'_>, shape: ImageShape, format: PixelFormat, most: u32) -> u32 {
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

/// Asks about the bound texture.
fn level_parameter(gl: Gl<'_>, target: ImageTarget, part: Part, name: u32) -> u32 {
    // SAFETY: `adopt` checked for level queries, and our own textures are asked about only on desktop GL.
    unsafe {
        gl.get_tex_level_parameter_i32(target.face(part.layer), part.level as i32, name) as u32
    }
}

/// The format in which GL can give and take the bound image's pixels, where CUDA cannot map its own.
fn converted_format(gl: Gl<'_>, target: ImageTarget, internal: u32) -> Result<PixelFormat> {
    use glow::*;
    let get = |name| level_parameter(gl, target, Part::default(), name);
    // GLES has no `glGetTexImage`, and a renderbuffer none in any GL.
    let format = if target == ImageTarget::Renderbuffer || gl.features().is_es {
        None
    } else if is_depth(internal) {
        Some(PixelFormat::R32F)
    } else {
        let sizes = [TEXTURE_RED_SIZE, TEXTURE_GREEN_SIZE, TEXTURE_BLUE_SIZE, TEXTURE_ALPHA_SIZE];
        let types = [TEXTURE_RED_TYPE, TEXTURE_ALPHA_TYPE].map(get);
        let component = types.into_iter().find(|&found| found != NONE);
        component.and_then(|component| holding(component, sizes.map(get), false))
    };
    format.ok_or_else(|| unmappable(internal))
}

fn query_level(gl: Gl<'_>, target: ImageTarget, part: Part) -> Level {
    if target == ImageTarget::Renderbuffer {
        // SAFETY: each of these is one value.
        let get =
            |name| unsafe { gl.get_renderbuffer_parameter_i32(glow::RENDERBUFFER, name) as u32 };
        let shape =
            ImageShape::renderbuffer(get(glow::RENDERBUFFER_WIDTH), get(glow::RENDERBUFFER_HEIGHT));
        let internal = get(glow::RENDERBUFFER_INTERNAL_FORMAT);
        let eight_bits = sized(internal, false).filter(|_| get(glow::RENDERBUFFER_RED_SIZE) == 8);
        let internal = eight_bits.map_or(internal, |(sized, _)| sized);
        return Level { shape, internal, samples: get(glow::RENDERBUFFER_SAMPLES) };
    }
    let get = |name| level_parameter(gl, target, part, name);
    let shape = ImageShape::new(
        target,
        get(glow::TEXTURE_WIDTH),
        get(glow::TEXTURE_HEIGHT),
        get(glow::TEXTURE_DEPTH),
    );
    let internal = get(glow::TEXTURE_INTERNAL_FORMAT);
    let eight_bits =
        sized(internal, gl.features().is_compatibility).filter(|&(_, bits)| get(bits) == 8);
    Level { shape, internal: eight_bits.map_or(internal, |(sized, _)| sized), samples: 0 }
}
