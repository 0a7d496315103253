//! The kind and size of an image.

use std::fmt;

use crate::gl::{Binding, Kind};
use crate::layout::element::element_count;
use crate::{Error, PictureLayout, PixelFormat, Result, RowOrder};

/// The kinds of GL image that CUDA can register.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageTarget {
    /// `GL_TEXTURE_2D`.
    Texture2d,
    /// `GL_TEXTURE_RECTANGLE`; desktop GL only.
    Rectangle,
    /// `GL_TEXTURE_2D_ARRAY`.
    Array2d,
    /// `GL_TEXTURE_CUBE_MAP`. Its faces are layers 0 to 5: +X, −X, +Y, −Y, +Z, −Z.
    CubeMap,
    /// `GL_TEXTURE_3D`.
    Texture3d,
    /// `GL_RENDERBUFFER`.
    Renderbuffer,
}

impl ImageTarget {
    /// The target, its binding query, its size limit and its name.
    fn constants(self) -> (u32, u32, u32, &'static str) {
        use glow::*;
        match self {
            Self::Texture2d => (TEXTURE_2D, TEXTURE_BINDING_2D, MAX_TEXTURE_SIZE, "GL_TEXTURE_2D"),
            Self::Rectangle => (
                TEXTURE_RECTANGLE,
                TEXTURE_BINDING_RECTANGLE,
                MAX_RECTANGLE_TEXTURE_SIZE,
                "GL_TEXTURE_RECTANGLE",
            ),
            Self::Array2d => (
                TEXTURE_2D_ARRAY,
                TEXTURE_BINDING_2D_ARRAY,
                MAX_TEXTURE_SIZE,
                "GL_TEXTURE_2D_ARRAY",
            ),
            Self::CubeMap => (
                TEXTURE_CUBE_MAP,
                TEXTURE_BINDING_CUBE_MAP,
                MAX_CUBE_MAP_TEXTURE_SIZE,
                "GL_TEXTURE_CUBE_MAP",
            ),
            Self::Texture3d => {
                (TEXTURE_3D, TEXTURE_BINDING_3D, MAX_3D_TEXTURE_SIZE, "GL_TEXTURE_3D")
            }
            Self::Renderbuffer => {
                (RENDERBUFFER, RENDERBUFFER_BINDING, MAX_RENDERBUFFER_SIZE, "GL_RENDERBUFFER")
            }
        }
    }

    /// The number that GL calls take.
    pub fn gl_enum(self) -> u32 {
        self.constants().0
    }

    pub(crate) fn size_limit_query(self) -> u32 {
        self.constants().2
    }

    pub(crate) fn name(self) -> &'static str {
        self.constants().3
    }

    pub(crate) fn binding(self) -> Binding {
        let (target, query, ..) = self.constants();
        if self == Self::Renderbuffer {
            Binding::Renderbuffer
        } else {
            Binding::Texture { target, query }
        }
    }

    pub(crate) fn kind(self) -> Kind {
        if self == Self::Renderbuffer { Kind::Renderbuffer } else { Kind::Texture }
    }

    /// The target that names one layer in a 2D call.
    pub(crate) fn face(self, layer: u32) -> u32 {
        if self == Self::CubeMap {
            glow::TEXTURE_CUBE_MAP_POSITIVE_X + layer
        } else {
            self.gl_enum()
        }
    }

    pub(crate) fn is_layered(self) -> bool {
        matches!(self, Self::Array2d | Self::CubeMap)
    }

    pub(crate) fn is_stacked(self) -> bool {
        matches!(self, Self::Array2d | Self::Texture3d)
    }
}

/// The kind, size and number of mip levels of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ImageShape {
    /// The kind of image.
    pub target: ImageTarget,
    /// Of level 0, in pixels.
    pub width: u32,
    /// Of level 0, in pixels.
    pub height: u32,
    /// Of level 0 of a 3D texture; otherwise 1.
    pub depth: u32,
    /// Of an array; 6 for a cube map; otherwise 1.
    pub layers: u32,
    /// The number of mip levels.
    pub levels: u32,
}

impl ImageShape {
    /// `stack` is the depth of a 3D texture, or the layers of an array.
    pub(crate) fn new(target: ImageTarget, width: u32, height: u32, stack: u32) -> Self {
        let (depth, layers) = match target {
            ImageTarget::Texture3d => (stack, 1),
            ImageTarget::Array2d => (1, stack),
            ImageTarget::CubeMap => (1, 6),
            _ => (1, 1),
        };
        Self { target, width, height, depth, layers, levels: 1 }
    }

    /// A 2D texture.
    pub fn texture_2d(width: u32, height: u32) -> Self {
        Self::new(ImageTarget::Texture2d, width, height, 1)
    }

    /// A rectangle texture.
    pub fn rectangle(width: u32, height: u32) -> Self {
        Self::new(ImageTarget::Rectangle, width, height, 1)
    }

    /// An array of 2D textures.
    pub fn array_2d(width: u32, height: u32, layers: u32) -> Self {
        Self::new(ImageTarget::Array2d, width, height, layers)
    }

    /// A cube map.
    pub fn cube_map(side: u32) -> Self {
        Self::new(ImageTarget::CubeMap, side, side, 1)
    }

    /// A 3D texture.
    pub fn texture_3d(width: u32, height: u32, depth: u32) -> Self {
        Self::new(ImageTarget::Texture3d, width, height, depth)
    }

    /// A renderbuffer.
    pub fn renderbuffer(width: u32, height: u32) -> Self {
        Self::new(ImageTarget::Renderbuffer, width, height, 1)
    }

    /// The same with this many mip levels.
    #[must_use]
    pub fn with_levels(self, levels: u32) -> Self {
        Self { levels, ..self }
    }

    /// The width, height and depth of one layer of a level.
    pub fn extent(&self, level: u32) -> [u32; 3] {
        [self.width, self.height, self.depth]
            .map(|side| side.checked_shr(level).unwrap_or(0).max(1))
    }

    /// The same for a whole level, where layers count as depth.
    pub(crate) fn level_extent(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.extent(level);
        [width, height, depth * self.layers]
    }

    /// The size of a whole level, as tight rows.
    pub(crate) fn level_bytes(&self, level: u32, format: PixelFormat) -> Result<usize> {
        let [width, height, depth] = self.level_extent(level);
        element_count::<u8>(&[width, height, depth, format.pixel_bytes() as u32])
    }

    /// The same for all levels.
    pub(crate) fn tight_bytes(&self, format: PixelFormat) -> Result<usize> {
        (0..self.levels).map(|level| self.level_bytes(level, format)).sum()
    }

    /// The shape of one layer of a level by itself.
    pub(crate) fn of_part(&self, level: u32) -> Self {
        let [width, height, depth] = self.extent(level);
        match self.target {
            ImageTarget::Texture3d => Self::texture_3d(width, height, depth),
            _ => Self::texture_2d(width, height),
        }
    }

    /// A whole level as a picture. Row 0 is the bottom, but a volume and a cube map have no top.
    pub(crate) fn picture(&self, level: u32, format: PixelFormat) -> PictureLayout {
        let [width, height, layers] = self.level_extent(level);
        let has_top = !matches!(self.target, ImageTarget::Texture3d | ImageTarget::CubeMap);
        let row_order = has_top.then_some(RowOrder::BottomFirst);
        PictureLayout { format, width, height, layers, row_order }
    }

    /// Whether it is all one level of one layer.
    pub(crate) fn is_one_part(&self) -> bool {
        self.levels == 1 && !self.target.is_layered()
    }

    /// Level after level.
    pub(crate) fn parts(self) -> impl Iterator<Item = Part> {
        (0..self.levels)
            .flat_map(move |level| (0..self.layers).map(move |layer| Part { level, layer }))
    }

    pub(crate) fn stack(&self) -> u32 {
        if self.target == ImageTarget::Array2d { self.layers } else { self.depth }
    }

    pub(crate) fn most_levels(&self) -> u32 {
        match self.target {
            ImageTarget::Rectangle | ImageTarget::Renderbuffer => 1,
            _ => self.extent(0).into_iter().max().map_or(1, |side| side.ilog2() + 1),
        }
    }

    /// The fields are public, so they may have been set to anything.
    pub(crate) fn validate(&self) -> Result<()> {
        if [self.width, self.height, self.depth, self.layers, self.levels].contains(&0) {
            return Err(Error::ZeroSize);
        }
        let height = if self.target == ImageTarget::CubeMap { self.width } else { self.height };
        if *self
            != Self::new(self.target, self.width, height, self.stack()).with_levels(self.levels)
        {
            return Err(Error::invalid(
                "shape",
                format!("its sizes do not fit a {}", self.target.name()),
            ));
        }
        Error::check_limit(
            "the number of mip levels",
            self.levels.into(),
            self.most_levels().into(),
        )
    }

    pub(crate) fn part(&self, level: u32, layer: u32) -> Result<Part> {
        if level >= self.levels {
            Err(Error::invalid(
                "level",
                format!("{level}, but the image has {} level(s)", self.levels),
            ))
        } else if layer >= self.layers {
            Err(Error::invalid(
                "layer",
                format!("{layer}, but the image has {} layer(s)", self.layers),
            ))
        } else {
            Ok(Part { level, layer })
        }
    }
}

/// One layer of one level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) struct Part {
    pub level: u32,
    pub layer: u32,
}

impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}x{}", self.target.name(), self.width, self.height)?;
        if self.target.is_stacked() {
            write!(f, "x{}", self.stack())?;
        }
        write!(f, " with {} level(s)", self.levels)
    }
}
