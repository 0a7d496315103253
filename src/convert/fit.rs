//! Whether a picture and a tensor fit each other. Nothing here needs a GPU.

use super::axes::{Axes, CHANNEL, Dimensions};
use super::job::ValueMap;
use super::options::Conversion;
use super::pixels::{MAX_WIDTH, Way};
use super::values::{is_float, value_map};
use crate::error::{Error, Result};
use crate::layout::{PictureLayout, PixelFormat, Region, RowOrder, Scalar, TensorLayout};

/// The depth of a launch's grid.
const MAX_PICTURES: u64 = 65_535;

/// A conversion that has passed every check but those of the memory itself.
#[derive(Debug)]
pub(super) struct Fit {
    /// The width and height of one of the tensor's pictures, and how many there are.
    pub batch: [u32; 3],
    pub dimensions: Dimensions,
    pub region: Region,
    /// Whether the tensor's rows are in the order in which the picture stores them.
    pub keeps_order: bool,
    pub values: ValueMap,
}

impl Conversion {
    /// The contiguous tensor that `picture` is read as, and this conversion with its axes settled.
    ///
    /// The scalar and the channels default to the format's own, and the axes to channels last. A
    /// scale or an offset makes the default a float, and metric depth one channel of floats.
    ///
    /// ```
    /// use cuda_gl_interop::{PictureLayout, RowOrder, Scalar, convert::Conversion, format::Rgb8};
    ///
    /// let picture = PictureLayout::new(Rgb8, 640, 480, RowOrder::BottomFirst);
    /// let (tensor, _) = Conversion::default().with_scale([2.0; 4]).tensor_for(&picture, None, None)?;
    /// assert_eq!((tensor.scalar(), tensor.shape()), (Scalar::F32, &[480, 640, 3][..]));
    /// # Ok::<(), cuda_gl_interop::Error>(())
    /// ```
    pub fn tensor_for(
        &self,
        picture: &PictureLayout,
        scalar: Option<Scalar>,
        channels: Option<usize>,
    ) -> Result<(TensorLayout, Self)> {
        let [width, height, pictures] = self.batch(self.region_of(picture)?)?;
        let axes = self.axes.unwrap_or(match (self.depth.is_some(), pictures > 1) {
            (true, false) => Axes::Hw,
            (true, true) => Axes::Nhw,
            (false, false) => Axes::Hwc,
            (false, true) => Axes::Nhwc,
        });
        let has_one_channel = self.depth.is_some() || !axes.roles().contains(&CHANNEL);
        let most = if has_one_channel { 1 } else { 4 };
        let channels = channels.unwrap_or(picture.format.channels().min(most));
        if !(1..=most).contains(&channels) {
            let problem = format!("it is {channels}, but this tensor has from 1 to {most}");
            return Err(Error::invalid("channels", problem));
        }

        let sizes = [width as usize, height as usize, pictures as usize, channels];
        let mut shape = [0; 4];
        for (size, &role) in shape.iter_mut().zip(axes.roles()) {
            *size = sizes[role];
        }
        let scalar = scalar.unwrap_or(self.usual_scalar(picture.format, channels));
        let layout = TensorLayout::new(scalar, &shape[..axes.roles().len()])?;
        let settled = self.with_axes(axes);
        settled.check_to_tensor(picture, &layout)?;
        Ok((layout, settled))
    }

    /// Refuses what [`to_tensor`](super::Converter::to_tensor) would, before anything is mapped.
    /// Only the memory's length, alignment and element type are left to check.
    pub fn check_to_tensor(&self, picture: &PictureLayout, layout: &TensorLayout) -> Result<()> {
        self.fit(Way::FromImage, picture, layout)?;
        Ok(())
    }

    /// The same for [`from_tensor`](super::Converter::from_tensor).
    pub fn check_from_tensor(&self, layout: &TensorLayout, picture: &PictureLayout) -> Result<()> {
        self.fit(Way::ToImage, picture, layout)?;
        Ok(())
    }

    pub(super) fn fit(
        &self,
        way: Way,
        picture: &PictureLayout,
        layout: &TensorLayout,
    ) -> Result<Fit> {
        let region = self.region_of(picture)?;
        let batch = self.batch(region)?;
        let dimensions = Dimensions::of(layout, self.axes, batch)?;
        let channels = dimensions.sizes[CHANNEL];
        if way == Way::FromImage && layout.may_overlap() {
            let problem =
                format!("the strides {:?} overlap, so it cannot be written", layout.strides());
            return Err(Error::invalid("layout", problem));
        }
        if self.is_bgr && channels < 3 {
            return Err(Error::invalid("conversion", "BGR needs a tensor of 3 or 4 channels"));
        }
        let values = value_map(way, picture.format, layout.scalar(), channels, self)?;

        // Where a picture has no top, GL's row 0 counts as its bottom, and by default the tensor's.
        let stored = picture.row_order.unwrap_or(RowOrder::BottomFirst);
        let usual = if picture.row_order.is_some() { RowOrder::TopFirst } else { stored };
        let keeps_order = layout.row_order().unwrap_or(usual) == stored;
        Ok(Fit { batch, dimensions, region, keeps_order, values })
    }

    fn usual_scalar(&self, format: PixelFormat, channels: usize) -> Scalar {
        let own = format.scalar();
        if self.depth.is_some() {
            Scalar::F32
        } else if is_float(own) || !self.is_scaled(channels) {
            own
        } else if own.size() == 4 {
            // An `f32` would lose the low bits of a 32-bit integer.
            Scalar::F64
        } else {
            Scalar::F32
        }
    }

    /// The part of the picture that is converted.
    fn region_of(&self, picture: &PictureLayout) -> Result<Region> {
        Error::check_limit("the width", picture.width.into(), MAX_WIDTH)?;
        let region = self.region.unwrap_or(Region { origin: [0; 3], extent: picture.extent() });
        region.check_within(picture.extent())?;
        Ok(region)
    }

    /// The width and height of one of the tensor's pictures, and how many there are.
    fn batch(&self, region: Region) -> Result<[u32; 3]> {
        let [width, height, layers] = region.extent;
        let [columns, rows] = self.tiles;
        if !width.is_multiple_of(columns) || !height.is_multiple_of(rows) {
            let problem = format!("{width}×{height} pixels are not {columns}×{rows} equal tiles");
            return Err(Error::invalid("tiles", problem));
        }
        let pictures = (u64::from(columns) * u64::from(rows)).saturating_mul(layers.into());
        Error::check_limit("the number of pictures", pictures, MAX_PICTURES)?;
        Ok([width / columns, height / rows, pictures as u32])
    }
}
