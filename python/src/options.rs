//! The options of `read` and `write`, as the crate's conversions.

use cuda_gl_interop::convert::{Axes, Conversion, Layout, Projection};
use cuda_gl_interop::{PictureLayout, Region, RowOrder, Scalar, TensorLayout};
use pyo3::prelude::*;

use crate::dtype;
use crate::error::{Result, usage};
use crate::video::Video;

/// The fields of `Projection` in `_options.py`.
#[derive(FromPyObject)]
struct ProjectionFields {
    near: f32,
    far: f32,
    reversed: bool,
    orthographic: bool,
    range: (f32, f32),
}

impl From<ProjectionFields> for Projection {
    fn from(fields: ProjectionFields) -> Self {
        let mut projection = if fields.orthographic {
            Self::orthographic(fields.near, fields.far)
        } else {
            Self::perspective(fields.near, fields.far)
        };
        if fields.reversed {
            projection = projection.reversed();
        }
        projection.with_range(fields.range.0, fields.range.1)
    }
}

/// A scale or an offset.
#[derive(FromPyObject)]
enum Numbers {
    ForAll(f32),
    ForEach(Vec<f32>),
}

impl Numbers {
    fn count(&self) -> Option<usize> {
        match self {
            Self::ForAll(_) => None,
            Self::ForEach(values) => Some(values.len()),
        }
    }

    fn padded(&self, rest: f32) -> [f32; 4] {
        match self {
            Self::ForAll(value) => [*value; 4],
            Self::ForEach(values) => std::array::from_fn(|at| *values.get(at).unwrap_or(&rest)),
        }
    }
}

#[pyclass(frozen, from_py_object, module = "cuda_gl_interop._native")]
#[derive(Clone, Copy)]
pub struct Options {
    /// It lacks the region, whose slices depend on the picture.
    conversion: Conversion,
    scalar: Option<Scalar>,
    channels: Option<usize>,
    /// How many values `scale` and `offset` have, unless they are one number.
    counts: [Option<usize>; 2],
    order: Option<RowOrder>,
    pub region: Option<[u32; 4]>,
    pub level: u32,
    has_axes: bool,
    is_metric: bool,
    pub video: Option<Video>,
}

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (
        *, layout=None, dtype=None, channels=None, scale=None, offset=None, bgr=false,
        bottom_first=None, tiles=None, region=None, level=0, projection=None, video=None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        layout: Option<&str>,
        dtype: Option<&str>,
        channels: Option<usize>,
        scale: Option<Numbers>,
        offset: Option<Numbers>,
        bgr: bool,
        bottom_first: Option<bool>,
        tiles: Option<[u32; 2]>,
        region: Option<[u32; 4]>,
        level: u32,
        projection: Option<ProjectionFields>,
        video: Option<Video>,
    ) -> Result<Self> {
        let is_metric = projection.is_some();
        let mut conversion = Conversion::default();
        if let Some(layout) = layout {
            conversion = conversion.with_axes(layout.parse()?);
        }
        if let Some(scale) = &scale {
            conversion = conversion.with_scale(scale.padded(1.0));
        }
        if let Some(offset) = &offset {
            conversion = conversion.with_offset(offset.padded(0.0));
        }
        if bgr {
            conversion = conversion.with_bgr();
        }
        if let Some([columns, rows]) = tiles {
            conversion = conversion.with_tiles(columns, rows);
        }
        if let Some(projection) = projection {
            conversion = conversion.with_metric_depth(projection.into());
        }
        let shapes_the_tensor = dtype.is_some() || channels.is_some() || region.is_some();
        if video.is_some() && (shapes_the_tensor || conversion != Conversion::default()) {
            return usage(
                "`video` settles the tensor, so only `level` and `bottom_first` go with it",
            );
        }
        let order = |is_bottom| if is_bottom { RowOrder::BottomFirst } else { RowOrder::TopFirst };
        Ok(Self {
            conversion,
            scalar: dtype.map(dtype::named).transpose()?,
            channels,
            counts: [scale, offset].map(|numbers| numbers?.count()),
            order: bottom_first.map(order),
            region,
            level,
            has_axes: layout.is_some(),
            is_metric,
            video,
        })
    }
}

impl Options {
    fn conversion(&self, picture: &PictureLayout) -> Result<Conversion> {
        if self.is_metric && picture.format.channels() > 1 {
            return usage(format!(
                "`projection` is for depth, but this picture is {}",
                picture.format
            ));
        }
        let Some([x, y, width, height]) = self.region else { return Ok(self.conversion) };
        let region = Region::new(x, y, width, height).with_slices(0, picture.layers);
        Ok(self.conversion.with_region(region))
    }

    /// The channels of a tensor that fits the picture.
    pub fn channels_of(&self, picture: &PictureLayout, tensor: &TensorLayout) -> usize {
        let [_, _, width, height] = self.region.unwrap_or([0, 0, picture.width, picture.height]);
        let pixels = width as usize * height as usize * picture.layers as usize;
        tensor.shape().iter().product::<usize>() / pixels
    }

    fn check_counts(&self, channels: usize) -> Result<()> {
        for (name, count) in ["scale", "offset"].into_iter().zip(self.counts) {
            // Three values leave alpha as it is.
            if let Some(count) = count.filter(|&it| it != channels && (it, channels) != (3, 4)) {
                return usage(format!("`{name}` has {count} values, for {channels} channels"));
            }
        }
        Ok(())
    }

    /// Runs `check`. If only the axes are in doubt, this says so in terms of `layout=`.
    fn check_fit(
        &self,
        conversion: Conversion,
        tensor: &TensorLayout,
        check: impl Fn(Conversion) -> cuda_gl_interop::Result<()>,
    ) -> Result<()> {
        let Err(refusal) = check(conversion) else { return Ok(()) };
        let all = [Axes::Hw, Axes::Hwc, Axes::Chw, Axes::Nhw, Axes::Nhwc, Axes::Nchw];
        let fitting = all.into_iter().filter(|&axes| check(conversion.with_axes(axes)).is_ok());
        let choices: Vec<_> = fitting.map(|axes| format!("layout=\"{axes}\"")).collect();
        if self.has_axes || choices.is_empty() {
            return Err(refusal.into());
        }
        let shape = tensor.shape();
        usage(format!(
            "a tensor of {shape:?} can be read in several ways; say {}",
            choices.join(" or ")
        ))
    }

    /// The tensor with the row order that the options give it, if they do.
    pub fn ordered(&self, tensor: TensorLayout) -> TensorLayout {
        self.order.map_or(tensor, |order| tensor.with_row_order(order))
    }

    /// The tensor that `picture` is read as.
    pub fn new_tensor(&self, picture: &PictureLayout) -> Result<(TensorLayout, Conversion)> {
        let conversion = self.conversion(picture)?;
        let (tensor, conversion) = conversion.tensor_for(picture, self.scalar, self.channels)?;
        self.check_counts(self.channels_of(picture, &tensor))?;
        Ok((self.ordered(tensor), conversion))
    }

    /// For reading `picture` into a tensor of the caller's.
    pub fn into_tensor(self, picture: &PictureLayout, tensor: &TensorLayout) -> Result<Conversion> {
        let conversion = self.conversion(picture)?;
        self.check_fit(conversion, tensor, |it| it.check_to_tensor(picture, tensor))?;
        self.check_agrees(picture, tensor)?;
        self.check_counts(self.channels_of(picture, tensor))?;
        Ok(conversion)
    }

    /// For writing `picture`.
    pub fn out_of_tensor(
        &self,
        picture: &PictureLayout,
        tensor: &TensorLayout,
    ) -> Result<Conversion> {
        let conversion = self.conversion(picture)?;
        self.check_fit(conversion, tensor, |it| it.check_from_tensor(tensor, picture))?;
        self.check_counts(self.channels_of(picture, tensor))?;
        Ok(conversion)
    }

    /// That a tensor of the caller's has the `dtype` and `channels` that were asked for.
    pub fn check_agrees(&self, picture: &PictureLayout, tensor: &TensorLayout) -> Result<()> {
        if self.scalar.is_some_and(|scalar| scalar != tensor.scalar()) {
            let found = dtype::name(tensor.scalar());
            return usage(format!(
                "the tensor is {found}, which is not the `dtype` that was given"
            ));
        }
        let found = self.channels_of(picture, tensor);
        if self.channels.is_some_and(|channels| channels != found) {
            return usage(format!("the tensor has {found} channels, and not as `channels` says"));
        }
        Ok(())
    }

    /// The tight video frame that `picture` corresponds to.
    pub fn frame(&self, video: Video, picture: &PictureLayout) -> Result<Layout> {
        let frame = video.layout(picture, self.order.unwrap_or(RowOrder::TopFirst));
        frame.check(picture)?;
        Ok(frame)
    }
}
