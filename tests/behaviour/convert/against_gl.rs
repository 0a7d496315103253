//! A write gives what `glTexSubImage` of the same values gives, and a read what `glGetTexImage` gives.
//!
//! Where GL has no call for a scalar or an option, the test first makes floats or 32-bit integers
//! of the values. GL may round either way, so the two may differ by one step of the coarser type.

use cuda_gl_interop::Scalar::{self, *};
use cuda_gl_interop::convert::Converter;
use cuda_gl_interop::cudarc::driver::CudaSlice;
use cuda_gl_interop::glow::{self, HasContext, PixelPackData, PixelUnpackData};
use cuda_gl_interop::{
    ContextKind, ImageShape, ImageTarget, ImageView, Pixel, PixelFormat, RegisterFlags, format::*,
};
use fastrand::Rng;

use super::BOTTOM;
use super::case::{Case, Image};
use super::reference::{SCALARS, bytes_of, limits, value};
use crate::support::{Rig, context_kind, cuda, each_channel_route_in, each_route_in, is_gles};

/// GLES cannot be the oracle: it converts no upload, and has no `glGetTexImage`.
fn desktop() -> ContextKind {
    if is_gles() { ContextKind::Core } else { context_kind() }
}

/// One level of a texture, which only GL's own calls touch.
#[derive(Clone, Copy)]
struct Level<'a> {
    gl: &'a glow::Context,
    name: u32,
    target: ImageTarget,
    level: i32,
    format: PixelFormat,
    extent: [usize; 3],
}

/// GL's type for `scalar`, if GL gives it the meaning that a tensor has beside `format`.
fn gl_type(scalar: Scalar, format: PixelFormat) -> Option<u32> {
    match (scalar, format.is_integer()) {
        (U8, _) => Some(glow::UNSIGNED_BYTE),
        (U16, _) => Some(glow::UNSIGNED_SHORT),
        (F16, false) => Some(glow::HALF_FLOAT),
        (F32, false) => Some(glow::FLOAT),
        (I8, true) => Some(glow::BYTE),
        (I16, true) => Some(glow::SHORT),
        (I32, true) => Some(glow::INT),
        (U32, true) => Some(glow::UNSIGNED_INT),
        _ => None,
    }
}

impl Level<'_> {
    /// The scalar in which GL takes and gives every value of the format.
    fn wide(&self) -> Scalar {
        match self.format.scalar() {
            _ if !self.format.is_integer() => F32,
            I8 | I16 | I32 => I32,
            _ => U32,
        }
    }

    fn gl_layout(&self, channels: usize, is_bgr: bool) -> u32 {
        use glow::*;
        let [plain, integer] = match (channels, is_bgr) {
            (1, _) => [RED, RED_INTEGER],
            (2, _) => [RG, RG_INTEGER],
            (3, false) => [RGB, RGB_INTEGER],
            (3, true) => [BGR, BGR_INTEGER],
            (_, false) => [RGBA, RGBA_INTEGER],
            (_, true) => [BGRA, BGRA_INTEGER],
        };
        if self.format.is_integer() { integer } else { plain }
    }

    fn bind(&self, name: u32) {
        let texture = name.try_into().ok().map(glow::NativeTexture);
        unsafe {
            self.gl.pixel_store_i32(glow::UNPACK_ALIGNMENT, 1);
            self.gl.pixel_store_i32(glow::PACK_ALIGNMENT, 1);
            self.gl.bind_texture(self.target.gl_enum(), texture);
        }
    }

    fn upload(&self, [origin, extent]: [[usize; 3]; 2], layout: u32, scalar: Scalar, bytes: &[u8]) {
        let Self { gl, level, .. } = *self;
        let [x, y, z] = origin.map(|start| start as i32);
        let [width, height, _] = extent.map(|side| side as i32);
        let kind = gl_type(scalar, self.format).unwrap();
        let target = self.target.gl_enum();
        self.bind(self.name);
        for (z, slice) in (z..).zip(bytes.chunks(bytes.len() / extent[2])) {
            let data = PixelUnpackData::Slice(Some(slice));
            let flat = match target {
                glow::TEXTURE_3D | glow::TEXTURE_2D_ARRAY => None,
                glow::TEXTURE_CUBE_MAP => Some(glow::TEXTURE_CUBE_MAP_POSITIVE_X + z as u32),
                _ => Some(target),
            };
            match flat {
                Some(flat) => unsafe {
                    gl.tex_sub_image_2d(flat, level, x, y, width, height, layout, kind, data)
                },
                None => unsafe {
                    gl.tex_sub_image_3d(
                        target, level, x, y, z, width, height, 1, layout, kind, data,
                    )
                },
            }
        }
        self.bind(0);
    }

    /// Four channels for each pixel.
    fn download(&self, scalar: Scalar, is_bgr: bool) -> Vec<f64> {
        let mut bytes = vec![0; self.extent.iter().product::<usize>() * 4 * scalar.size()];
        let (first, parts) = match self.target.gl_enum() {
            glow::TEXTURE_CUBE_MAP => (glow::TEXTURE_CUBE_MAP_POSITIVE_X, 6),
            target => (target, 1),
        };
        let layout = self.gl_layout(4, is_bgr);
        let kind = gl_type(scalar, self.format).unwrap();
        let part_bytes = bytes.len() / parts;
        self.bind(self.name);
        for (target, part) in (first..).zip(bytes.chunks_mut(part_bytes)) {
            let data = PixelPackData::Slice(Some(part));
            unsafe { self.gl.get_tex_image(target, self.level, layout, kind, data) };
        }
        self.bind(0);
        bytes.chunks(scalar.size()).map(|bytes| value(scalar, bytes)).collect()
    }
}

/// The distance between neighbouring values of `scalar` near `size`.
fn step(scalar: Scalar, size: f64) -> f64 {
    match scalar {
        Bool => 0.0,
        F16 => size.abs() / 1024.0 + 1e-7,
        BF16 => size.abs() / 128.0 + 1e-7,
        F32 | F64 => (size.abs() + 1.0) * 1e-6,
        _ => 1.0,
    }
}

/// Seeded values of `scalar`. Integers that keep their value are such as `other` can hold too,
/// since drivers differ in what they make of the rest.
fn values(scalar: Scalar, other: Option<Scalar>, count: usize, random: &mut Rng) -> Vec<u8> {
    let [least, greatest] = match (limits(scalar), other.map(limits)) {
        (Some(own), None) => [own.0, own.1],
        (Some(own), Some(Some(other))) => [own.0.max(other.0), own.1.min(other.1)],
        (Some(own), Some(None)) => [own.0.max(-2000.0), own.1.min(2000.0)],
        (None, Some(Some(other))) => [other.0.max(-100.0), other.1.min(100.0)],
        (None, _) => [-0.25, 1.25],
    };
    let one = |_| match random.u8(..8) {
        0 => bytes_of(scalar, least),
        1 => bytes_of(scalar, greatest),
        _ => bytes_of(scalar, least + random.f64() * (greatest - least)),
    };
    (0..count).flat_map(one).collect()
}

/// The scalar in which the values go through GL.
fn carrier(case: &Case, level: &Level) -> Scalar {
    let scalar = case.layout.scalar();
    let is_native = case.scale == [1.0; 4] && gl_type(scalar, level.format).is_some();
    if is_native { scalar } else { level.wide() }
}

/// Writes the tensor to `twin` through GL alone.
fn write_through_gl(case: &Case, tensor: &[u8], twin: &Level) {
    let scalar = case.layout.scalar();
    let carrier = carrier(case, twin);
    let (_, tensor_one) = case.ones();
    let is_grey = case.shape[3] == 1 && case.image.channels == 4;
    let channels = if is_grey { &[0, 0, 0] } else { &[0, 1, 2, 3][..case.shape[3]] };
    let mut places: Vec<_> = case.places().collect();
    places.sort();
    let mut bytes = Vec::new();
    for (_, place) in places {
        for &c in channels {
            let mut given = value(scalar, &tensor[place[c]..]);
            if carrier != scalar || case.scale != [1.0; 4] {
                given = (given / tensor_one - f64::from(case.offset[c])) / f64::from(case.scale[c]);
            }
            if let Some((least, greatest)) = limits(twin.format.scalar())
                && twin.format.is_integer()
            {
                given = given.round_ties_even().clamp(least, greatest);
            }
            bytes.extend(bytes_of(carrier, given));
        }
    }
    let layout = twin.gl_layout(channels.len(), case.is_bgr);
    twin.upload([case.origin, case.extent], layout, carrier, &bytes);
}

fn check_write(case: &Case, ours: &Level, twin: &Level) {
    let format = ours.format;
    let [got, wanted] = [ours, twin].map(|level| level.download(level.wide(), false));
    let is_exact =
        case.scale == [1.0; 4] && (format.is_integer() || case.layout.scalar() == format.scalar());
    for (index, (got, wanted)) in got.into_iter().zip(wanted).enumerate() {
        let slack =
            if is_exact { 0.0 } else { 1.01 * step(format.scalar(), wanted) / case.ones().0 };
        assert!(
            (got - wanted).abs() <= slack,
            "wrote {got}, not {wanted}, at {index} of {format}: {case:?}"
        );
    }
}

/// `from_gl` is the image as it was read, in the case's `carrier`.
fn check_read(case: &Case, tensor: &[u8], from_gl: &[f64], level: &Level) {
    let scalar = case.layout.scalar();
    let is_native = carrier(case, level) == scalar && case.scale == [1.0; 4];
    let is_exact = is_native && (level.format.is_integer() || scalar == level.format.scalar());
    for (pixel, place) in case.places() {
        for c in 0..case.shape[3] {
            let mut wanted = from_gl[4 * pixel + c];
            if !is_native {
                wanted = wanted * f64::from(case.scale[c]) + f64::from(case.offset[c]);
                wanted *= case.ones().1;
            }
            wanted = match limits(scalar) {
                _ if scalar == Bool => f64::from(wanted != 0.0),
                Some((least, greatest)) => wanted.clamp(least, greatest),
                None => wanted,
            };
            let got = value(scalar, &tensor[place[c]..]);
            let slack = if is_exact { 0.0 } else { step(scalar, wanted) };
            assert!(
                (got - wanted).abs() <= slack,
                "read {got}, not {wanted}, of {}: {case:?}",
                level.format
            );
        }
    }
}

/// Reads the image into one tensor and then writes the other, in one hand-over.
struct Exchange<'a> {
    rig: &'a Rig,
    converter: &'a Converter,
    case: &'a Case,
    level: u32,
    read: &'a mut CudaSlice<u8>,
    written: &'a CudaSlice<u8>,
}

impl Exchange<'_> {
    fn on<P>(self, view: &ImageView<P>) {
        let Case { layout, conversion, lead, .. } = self.case;
        let stream = &self.rig.stream;
        let view = view.level(self.level).unwrap();
        let mut target = self.read.slice_mut(lead..);
        let result = self.converter.to_tensor(&view, &mut target, layout, conversion, stream);
        assert_eq!(result.is_ok(), conversion.check_to_tensor(&view.picture(), layout).is_ok());
        self.case.check_outcome(result);
        let source = self.written.slice(lead..);
        self.converter.from_tensor(&source, layout, &view, conversion, stream).unwrap();
    }
}

/// Each kind of texture, with the level that is used and its extent.
fn kinds() -> [(ImageShape, u32, [usize; 3]); 6] {
    [
        (ImageShape::texture_2d(12, 6), 0, [12, 6, 1]),
        (ImageShape::texture_2d(14, 10).with_levels(2), 1, [7, 5, 1]),
        (ImageShape::rectangle(9, 4), 0, [9, 4, 1]),
        (ImageShape::array_2d(8, 3, 2), 0, [8, 3, 2]),
        (ImageShape::cube_map(4), 0, [4, 4, 6]),
        (ImageShape::texture_3d(6, 4, 3), 0, [6, 4, 3]),
    ]
}

/// Four scalars for each kind of texture, so that each format meets every scalar.
fn compare(
    (rig, converter): (&Rig, &Converter),
    format: PixelFormat,
    kind: usize,
    name: u32,
    mut hand_over: impl FnMut(Exchange),
) {
    let (shape, level, extent) = kinds()[kind];
    let twin = rig.create_untyped_image(shape, format, RegisterFlags::NONE).unwrap();
    let ours =
        Level { gl: rig.gl(), name, target: shape.target, level: level as i32, format, extent };
    let twin = Level { name: twin.gl_name(), ..ours };
    let image = Image {
        scalar: format.scalar(),
        is_normalised: format.is_normalized(),
        channels: format.channels().next_power_of_two(),
        extent,
        order: BOTTOM,
        has_top: ![glow::TEXTURE_3D, glow::TEXTURE_CUBE_MAP].contains(&shape.target.gl_enum()),
    };
    let mut random = Rng::with_seed(u64::from(format.gl_format()) * 8 + kind as u64);
    for round in 0..4 {
        let scalar = SCALARS[(format.gl_format() as usize + 4 * kind + round) % SCALARS.len()];
        let case = Case::new(image, scalar, round == 0, &mut random);
        let keeps_value =
            format.is_integer() || limits(scalar).is_some() && ![U8, U16].contains(&scalar);
        let pixels = 4 * extent.iter().product::<usize>();
        let before = values(format.scalar(), keeps_value.then_some(scalar), pixels, &mut random);
        for level in [&ours, &twin] {
            level.upload([[0; 3], extent], level.gl_layout(4, false), format.scalar(), &before);
        }
        let from_gl = twin.download(carrier(&case, &twin), case.is_bgr);

        let scalars = (case.lead + case.layout.byte_len()) / scalar.size();
        let tensor = values(scalar, keeps_value.then_some(format.scalar()), scalars, &mut random);
        let [mut read, written] = [(); 2].map(|()| rig.stream.clone_htod(&tensor).unwrap());
        hand_over(Exchange {
            rig,
            converter,
            case: &case,
            level,
            read: &mut read,
            written: &written,
        });
        if !case.would_clamp() {
            check_read(&case, &rig.stream.clone_dtoh(&read).unwrap(), &from_gl, &twin);
        }
        write_through_gl(&case, &tensor, &twin);
        check_write(&case, &ours, &twin);
    }
}

#[test]
fn registered_textures_of_every_format_and_kind() {
    each_route_in(desktop(), |rig| {
        let converter = Converter::new(&cuda()).unwrap();
        for &format in PixelFormat::ALL {
            for (kind, (shape, ..)) in kinds().into_iter().enumerate() {
                let mut image =
                    rig.create_untyped_image(shape, format, RegisterFlags::NONE).unwrap();
                compare((rig, &converter), format, kind, image.gl_name(), |exchange| {
                    exchange.on(&image.map(&rig.stream).unwrap());
                });
            }
        }
    });
}

fn shared<P: Pixel>(rig: &Rig, converter: &Converter) {
    for (kind, (shape, ..)) in kinds().into_iter().enumerate() {
        let mut image = rig.create_shared_image::<P>(shape).unwrap();
        let name = image.for_gl().unwrap().gl_name();
        compare((rig, converter), P::FORMAT, kind, name, |exchange| {
            exchange.on(&image.for_cuda(&rig.stream).unwrap());
        });
    }
}

#[test]
fn shared_textures_of_every_format_and_kind() {
    each_channel_route_in(desktop(), |rig| {
        let converter = Converter::new(&cuda()).unwrap();
        macro_rules! check {
            ($($format:ident)*) => { $(shared::<$format>(rig, &converter);)* };
        }
        check! {
            R8 Rg8 Rgb8 Rgba8 Srgb8 Srgb8Alpha8 R16 Rg16 Rgba16 R16F Rg16F Rgba16F R32F Rg32F Rgb32F Rgba32F
            R8Ui Rg8Ui Rgba8Ui R16Ui Rg16Ui Rgba16Ui R32Ui Rg32Ui Rgba32Ui
            R8I Rg8I Rgba8I R16I Rg16I Rgba16I R32I Rg32I Rgba32I
        }
    });
}
