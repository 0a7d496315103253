//! With no format given, a capture or an adopted texture gives what GL's own read-back gives.

use cuda_gl_interop::format::{R32F, Rgba16F};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, HasContext};
use cuda_gl_interop::half::f16;
use cuda_gl_interop::{
    Attachment, ContextKind, Error, ImageShape, ImageTarget, PictureLayout, PixelFormat,
    RegisterFlags as Flags, RowOrder, Scalar,
};

use crate::assert_error;
use crate::support::{Rig, each_route, each_route_in, gl, is_gles};

const ORDERS: [RowOrder; 2] = [RowOrder::BottomFirst, RowOrder::TopFirst];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Holds {
    /// With the bits of its widest channel.
    Normalised(u32),
    Floats,
    Unsigned,
    Signed,
}
use Holds::*;

/// Each format, and the name of the one that holds its values.
const FORMATS: &[(u32, Holds, &str)] = &[
    (glow::R8, Normalised(8), "r8"),
    (glow::RG8, Normalised(8), "rg8"),
    (glow::RGB8, Normalised(8), "rgb8"),
    (glow::RGBA8, Normalised(8), "rgba8"),
    (glow::SRGB8_ALPHA8, Normalised(8), "srgb8_alpha8"),
    (glow::RGB565, Normalised(6), "rgb8"),
    (glow::RGB10_A2, Normalised(10), "rgba16"),
    (glow::R16, Normalised(16), "r16"),
    (glow::RGBA16, Normalised(16), "rgba16"),
    (glow::R16F, Floats, "r16f"),
    (glow::RGB16F, Floats, "rgb16f"),
    (glow::RGBA16F, Floats, "rgba16f"),
    (glow::R11F_G11F_B10F, Floats, "rgb16f"),
    (glow::RG32F, Floats, "rg32f"),
    (glow::RGB32F, Floats, "rgb32f"),
    (glow::RGBA32F, Floats, "rgba32f"),
    (glow::R8UI, Unsigned, "r8ui"),
    (glow::R16UI, Unsigned, "r16ui"),
    (glow::RGBA32UI, Unsigned, "rgba32ui"),
    (glow::RGB10_A2UI, Unsigned, "rgba16ui"),
    (glow::RG8I, Signed, "rg8i"),
    (glow::RGBA16I, Signed, "rgba16i"),
    (glow::R32I, Signed, "r32i"),
];

/// The channels that have a value, of each pixel of tight rows.
fn values(picture: PictureLayout, bytes: &[u8]) -> Vec<Vec<f64>> {
    let format = picture.format;
    let value = |bits: &[u8]| match (format.scalar(), format.is_normalized()) {
        (Scalar::U8, true) => f64::from(bits[0]) / 255.0,
        (Scalar::U8, false) => bits[0].into(),
        (Scalar::I8, _) => (bits[0] as i8).into(),
        (Scalar::U16, true) => f64::from(bytemuck::pod_read_unaligned::<u16>(bits)) / 65535.0,
        (Scalar::U16, false) => bytemuck::pod_read_unaligned::<u16>(bits).into(),
        (Scalar::I16, _) => bytemuck::pod_read_unaligned::<i16>(bits).into(),
        (Scalar::U32, _) => bytemuck::pod_read_unaligned::<u32>(bits).into(),
        (Scalar::I32, _) => bytemuck::pod_read_unaligned::<i32>(bits).into(),
        (Scalar::F16, _) => bytemuck::pod_read_unaligned::<f16>(bits).into(),
        _ => bytemuck::pod_read_unaligned::<f32>(bits).into(),
    };
    assert_eq!(bytes.len(), picture.byte_len().unwrap());
    let pixel = |pixel: &[u8]| {
        pixel.chunks(format.scalar().size()).take(format.channels()).map(value).collect()
    };
    bytes.chunks(format.pixel_bytes()).map(pixel).collect()
}

/// Four channels of each pixel, by a read that is given its `format`, `type` and memory.
fn read_back(holds: Holds, pixels: usize, read: impl Fn(u32, u32, &mut [u8])) -> Vec<f64> {
    fn read_as<T: bytemuck::Pod + Into<f64>>(len: usize, read: impl Fn(&mut [u8])) -> Vec<f64> {
        let mut all = vec![T::zeroed(); 4 * len];
        read(bytemuck::cast_slice_mut(&mut all));
        all.into_iter().map(Into::into).collect()
    }
    match holds {
        Normalised(..=8) => read_as::<u8>(pixels, |all| read(glow::RGBA, glow::UNSIGNED_BYTE, all))
            .into_iter()
            .map(|code| code / 255.0)
            .collect(),
        Normalised(_) | Floats => read_as::<f32>(pixels, |all| read(glow::RGBA, glow::FLOAT, all)),
        Unsigned => read_as::<u32>(pixels, |all| read(glow::RGBA_INTEGER, glow::UNSIGNED_INT, all)),
        Signed => read_as::<i32>(pixels, |all| read(glow::RGBA_INTEGER, glow::INT, all)),
    }
}

/// Whether no value is so far from GL's that it could be another of the source's codes.
fn is_close(ours: &[Vec<f64>], theirs: &[f64], holds: Holds) -> bool {
    let tolerance = if let Normalised(bits) = holds { 0.5 / f64::from(1 << bits) } else { 0.0 };
    let mut pairs =
        ours.iter().zip(theirs.chunks(4)).flat_map(|(ours, theirs)| ours.iter().zip(theirs));
    ours.len() * 4 == theirs.len() && pairs.all(|(ours, theirs)| (ours - theirs).abs() <= tolerance)
}

/// Left bound. `None` if this GL cannot draw into that.
fn scene(
    gl: &glow::Context,
    internal: u32,
    samples: Option<i32>,
    [width, height]: [i32; 2],
) -> Option<glow::Framebuffer> {
    let slot = glow::FRAMEBUFFER;
    unsafe {
        let scene = gl.create_framebuffer().ok();
        gl.bind_framebuffer(slot, scene);
        if let Some(samples) = samples {
            let storage = Some(gl::renderbuffer(gl, internal, samples, width, height));
            gl.framebuffer_renderbuffer(slot, COLOR_ATTACHMENT0, glow::RENDERBUFFER, storage);
        } else {
            let texture = Some(gl::texture(gl, internal, width, height));
            gl.framebuffer_texture_2d(slot, COLOR_ATTACHMENT0, glow::TEXTURE_2D, texture, 0);
        }
        let has_failed = gl.get_error() != 0;
        while gl.get_error() != 0 {}
        scene.filter(|_| {
            !has_failed && gl.check_framebuffer_status(slot) == glow::FRAMEBUFFER_COMPLETE
        })
    }
}

/// Gives each pixel of the bound framebuffer a colour of its own.
fn speckle(
    gl: &glow::Context,
    holds: Holds,
    [width, height]: [i32; 2],
    random: &mut fastrand::Rng,
) {
    unsafe {
        gl.enable(glow::SCISSOR_TEST);
        for at in 0..width * height {
            gl.scissor(at % width, at / width, 1, 1);
            match holds {
                Normalised(_) => {
                    gl.clear_buffer_f32_slice(glow::COLOR, 0, &[(); 4].map(|()| random.f32()))
                }
                Floats => gl.clear_buffer_f32_slice(
                    glow::COLOR,
                    0,
                    &[(); 4].map(|()| random.f32() * 900.0 - 300.0),
                ),
                Unsigned => gl.clear_buffer_u32_slice(
                    glow::COLOR,
                    0,
                    &[(); 4].map(|()| random.u32(..) >> random.u32(..32)),
                ),
                Signed => gl.clear_buffer_i32_slice(
                    glow::COLOR,
                    0,
                    &[(); 4].map(|()| random.i32(..) >> random.u32(..32)),
                ),
            }
        }
        gl.disable(glow::SCISSOR_TEST);
    }
}

/// The application's own resolve of `source`, and then `glReadPixels`.
fn resolved(
    gl: &glow::Context,
    source: glow::Framebuffer,
    (internal, holds): (u32, Holds),
    size: [i32; 2],
) -> Vec<f64> {
    let [width, height] = size;
    unsafe {
        let plain = scene(gl, internal, Some(0), size);
        gl.bind_framebuffer(glow::READ_FRAMEBUFFER, plain.and(Some(source)));
        if gl.get_parameter_i32(glow::SAMPLE_BUFFERS) == 0 && plain.is_some() {
            gl.blit_framebuffer(
                0,
                0,
                width,
                height,
                0,
                0,
                width,
                height,
                glow::COLOR_BUFFER_BIT,
                glow::NEAREST,
            );
        }
        gl.bind_framebuffer(glow::FRAMEBUFFER, plain.or(Some(source)));
        if !gl.version().is_embedded {
            gl.disable(glow::FRAMEBUFFER_SRGB);
        }
        read_back(holds, (width * height) as usize, |layout, channel, all| {
            gl.read_pixels(
                0,
                0,
                width,
                height,
                layout,
                channel,
                glow::PixelPackData::Slice(Some(all)),
            )
        })
    }
}

/// With the bottom row first, whichever order it was captured in.
fn captured(
    rig: &Rig,
    attachment: Attachment,
    order: RowOrder,
) -> Result<(PictureLayout, Vec<Vec<f64>>), Error> {
    let mut capture = rig.create_untyped_capture(None, None)?;
    let described = capture.describe(attachment, order)?;
    let mapped = capture.map(attachment, order, &rig.stream)?;
    assert_eq!((mapped.picture(), described.row_order), (Some(described), Some(order)));
    let values = values(described, &rig.stream.clone_dtoh(&mapped)?);
    let mut rows: Vec<_> = values.chunks(described.width as usize).collect();
    if order == RowOrder::TopFirst {
        rows.reverse();
    }
    Ok((described, rows.concat()))
}

#[test]
fn a_capture_equals_gls_own_resolve_and_read_in_every_format() {
    each_route(|rig| {
        let gl = rig.gl();
        let mut random = fastrand::Rng::with_seed(20);
        let mut compared = 0;
        let mut wrong = Vec::new();
        // GLES has no read that keeps more than 8 bits of a normalised channel.
        let formats =
            FORMATS.iter().filter(|format| !is_gles() || !matches!(format.1, Normalised(9..)));
        for &(internal, holds, name) in formats {
            for samples in [None, Some(0), Some(4)] {
                let size = [random.i32(1..9), random.i32(1..6)];
                let Some(source) = scene(gl, internal, samples, size) else { continue };
                speckle(gl, holds, size, &mut random);
                let ours = ORDERS.map(|order| captured(rig, Attachment::color(source, 0), order));
                let theirs = resolved(gl, source, (internal, holds), size);
                for result in ours {
                    let what = format!("{internal:#x} with {samples:?} samples");
                    match result {
                        Err(error) => wrong.push(format!("{what}: {error}")),
                        Ok((picture, ours)) => {
                            assert_eq!(
                                [picture.width, picture.height],
                                size.map(|side| side as u32)
                            );
                            if !is_close(&ours, &theirs, holds) {
                                wrong.push(format!("{what}: {ours:?}, not {theirs:?}"));
                            } else if !is_gles() && picture.format.to_string() != name {
                                wrong.push(format!("{what} is taken as {}", picture.format));
                            }
                        }
                    }
                    compared += 1;
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert!(compared >= 60, "only {compared} were compared");
    });
}

#[test]
fn an_srgb_edge_is_resolved_as_the_applications_own_blit_does_it() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let source = scene(gl, glow::SRGB8_ALPHA8, Some(4), [1, 1]).unwrap();
        gl::full_screen_program(gl, "out vec4 color; void main() { color = vec4(1); }");
        gl.viewport(0, 0, 1, 1);
        gl.clear(glow::COLOR_BUFFER_BIT);
        gl.enable(glow::SAMPLE_MASK);
        let set_mask = rig.context.get_proc_address(c"glSampleMaski");
        std::mem::transmute::<*const _, extern "system" fn(u32, u32)>(set_mask)(0, 0b0011);
        gl.draw_arrays(glow::TRIANGLES, 0, 3);
        gl.disable(glow::SAMPLE_MASK);
        for is_linear in [true, false] {
            if is_linear {
                gl.enable(glow::FRAMEBUFFER_SRGB);
            }
            let ours =
                ORDERS.map(|order| captured(rig, Attachment::color(source, 0), order).unwrap().1);
            assert_eq!(gl.is_enabled(glow::FRAMEBUFFER_SRGB), is_linear);
            let theirs = resolved(gl, source, (glow::SRGB8_ALPHA8, Normalised(8)), [1, 1]);
            assert!(
                ours.iter().all(|ours| is_close(ours, &theirs, Normalised(8))),
                "{ours:?}, {theirs:?}"
            );
            assert!(!is_linear || (theirs[0] * 255.0 - 188.0).abs() <= 1.0, "{theirs:?}");
        }
    });
}

#[test]
fn a_capture_follows_its_attachments_size_and_format_unless_they_are_given() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        let source = scene(gl, glow::RGBA8, None, [8, 8]).unwrap();
        let attachment = Attachment::color(source, 0);
        let mut free = rig.create_untyped_capture(None, None).unwrap();
        let mut fixed = rig.create_untyped_capture(Some((2, 3)), None).unwrap();
        for (format, side) in
            [(PixelFormat::RGBA8, 8), (PixelFormat::RGBA32F, 16), (PixelFormat::RGBA32F, 4)]
        {
            let texture = Some(gl::texture(gl, format.gl_format(), side, side));
            gl.framebuffer_texture_2d(
                glow::FRAMEBUFFER,
                COLOR_ATTACHMENT0,
                glow::TEXTURE_2D,
                texture,
                0,
            );
            gl.clear_buffer_f32_slice(glow::COLOR, 0, &[5.25; 4]);
            let value = if format.is_normalized() { 1.0 } else { 5.25 };
            for (capture, [width, height]) in [(&mut free, [side as u32; 2]), (&mut fixed, [2, 3])]
            {
                let picture = PictureLayout::new(format, width, height, RowOrder::TopFirst);
                let mapped = capture.map(attachment, RowOrder::TopFirst, &rig.stream).unwrap();
                assert_eq!(mapped.picture(), Some(picture));
                let seen = values(picture, &rig.stream.clone_dtoh(&mapped).unwrap());
                assert!(seen.iter().flatten().all(|&seen| seen == value), "{seen:?}");
            }
        }
        let before = free.picture();
        assert_error!(
            free.pack(Attachment::depth(source), RowOrder::TopFirst),
            Error::InvalidArgument { .. }
        );
        assert_eq!(free.picture(), before);
    });
}

#[test]
fn an_attachment_of_several_layers_is_refused() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let source = gl.create_framebuffer().ok();
        gl.bind_framebuffer(glow::FRAMEBUFFER, source);
        let capture = || captured(rig, Attachment::color(source, 0), RowOrder::TopFirst);
        for shape in [
            ImageShape::array_2d(2, 2, 3),
            ImageShape::cube_map(2),
            ImageShape::texture_3d(2, 2, 2),
        ] {
            let image = rig.create_untyped_image(shape, PixelFormat::RGBA8, Flags::NONE).unwrap();
            gl.framebuffer_texture(glow::FRAMEBUFFER, COLOR_ATTACHMENT0, image.gl_texture(), 0);
            assert!(
                assert_error!(capture(), Error::InvalidArgument { .. }).contains("several layers")
            );
        }
    });
}

/// A texture of two levels, filled by GL's own upload.
fn filled(
    gl: &glow::Context,
    target: ImageTarget,
    internal: u32,
    random: &mut fastrand::Rng,
) -> glow::Texture {
    let layout = if is_depth(internal) { glow::DEPTH_COMPONENT } else { glow::RGBA };
    unsafe {
        let texture = gl.create_texture().unwrap();
        gl.bind_texture(target.gl_enum(), Some(texture));
        gl.tex_parameter_i32(target.gl_enum(), glow::TEXTURE_MAX_LEVEL, 1);
        for (level, side) in [(0, 8), (1, 4)] {
            for face in faces(target) {
                let floats: Vec<f32> = (0..8 * 8 * 3 * 4).map(|_| random.f32()).collect();
                let data = glow::PixelUnpackData::Slice(Some(bytemuck::cast_slice(&floats)));
                if target == ImageTarget::Array2d {
                    gl.tex_image_3d(
                        face,
                        level,
                        internal as i32,
                        side,
                        side,
                        3,
                        0,
                        layout,
                        glow::FLOAT,
                        data,
                    );
                } else {
                    gl.tex_image_2d(
                        face,
                        level,
                        internal as i32,
                        side,
                        side,
                        0,
                        layout,
                        glow::FLOAT,
                        data,
                    );
                }
            }
        }
        gl.bind_texture(target.gl_enum(), None);
        texture
    }
}

fn is_depth(internal: u32) -> bool {
    [
        glow::DEPTH_COMPONENT16,
        glow::DEPTH_COMPONENT24,
        glow::DEPTH_COMPONENT32F,
        glow::DEPTH24_STENCIL8,
    ]
    .contains(&internal)
}

fn faces(target: ImageTarget) -> std::ops::Range<u32> {
    match target {
        ImageTarget::CubeMap => {
            glow::TEXTURE_CUBE_MAP_POSITIVE_X..glow::TEXTURE_CUBE_MAP_NEGATIVE_Z + 1
        }
        _ => target.gl_enum()..target.gl_enum() + 1,
    }
}

/// `glGetTexImage` of a whole level, as four floats for each pixel.
fn level_of(
    gl: &glow::Context,
    texture: glow::Texture,
    (target, internal): (ImageTarget, u32),
    level: i32,
) -> Vec<f64> {
    let pixels = (64 >> (2 * level)) * if target == ImageTarget::Array2d { 3 } else { 1 };
    let read_face = |face| unsafe {
        gl.bind_texture(target.gl_enum(), Some(texture));
        let mut all = read_back(Floats, pixels, |layout, channel, all| {
            let layout = if is_depth(internal) { glow::DEPTH_COMPONENT } else { layout };
            gl.get_tex_image(face, level, layout, channel, glow::PixelPackData::Slice(Some(all)))
        });
        gl.bind_texture(target.gl_enum(), None);
        if is_depth(internal) {
            all = all[..pixels].iter().flat_map(|&depth| [depth; 4]).collect();
        }
        all
    };
    faces(target).flat_map(read_face).collect()
}

#[test]
fn a_texture_that_cuda_cannot_map_is_read_and_written_through_gl() {
    let formats = [
        (glow::RGB16F, Floats),
        (glow::R11F_G11F_B10F, Floats),
        (glow::RGB9_E5, Floats),
        (glow::RGB16, Normalised(16)),
        (glow::RGB10_A2, Normalised(10)),
        (glow::RGBA4, Normalised(4)),
        (glow::RG8_SNORM, Normalised(16)),
        (glow::DEPTH_COMPONENT16, Normalised(16)),
        (glow::DEPTH_COMPONENT24, Normalised(22)),
        (glow::DEPTH_COMPONENT32F, Floats),
        (glow::DEPTH24_STENCIL8, Normalised(22)),
    ];
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let mut random = fastrand::Rng::with_seed(22);
        for (internal, holds) in formats {
            for target in [ImageTarget::Texture2d, ImageTarget::Array2d, ImageTarget::CubeMap] {
                let textures = [(); 2].map(|()| filled(gl, target, internal, &mut random));
                let [mut from, mut to] = textures
                    .map(|texture| rig.adopt_untyped_image(texture, None, Flags::NONE).unwrap());
                assert_eq!((from.shape().target, from.shape().levels), (target, 2));
                let what = format!("{internal:#x} {target:?}");
                let other_level = level_of(gl, textures[1], (target, internal), 0);
                let theirs = level_of(gl, textures[0], (target, internal), 1);

                let picture = from.picture(1).unwrap();
                let mut bytes = rig.stream.alloc_zeros::<u8>(picture.byte_len().unwrap()).unwrap();
                let pitch = picture.width as usize * picture.format.pixel_bytes();
                let mut batch = rig
                    .map_all((cuda_gl_interop::Reading(&mut from), &mut to), &rig.stream)
                    .unwrap();
                let (from, to) = batch.views();
                let [from_level, to_level] =
                    [from.level(1).unwrap().region(), to.level(1).unwrap().region()];
                from.level(1)
                    .unwrap()
                    .copy_region_to(from_level, &mut bytes, pitch, ORDERS[0])
                    .unwrap();
                to.level(1).unwrap().copy_region_from(to_level, &bytes, pitch, ORDERS[0]).unwrap();
                batch.unmap().unwrap();

                let ours = values(picture, &rig.stream.clone_dtoh(&bytes).unwrap());
                assert!(is_close(&ours, &theirs, holds), "{what}: {ours:?}, not {theirs:?}");
                // GL's own upload of a float may cut depth to the code below.
                let step = if is_depth(internal) { 1.1 / 65535.0 } else { 0.0 };
                let written = level_of(gl, textures[1], (target, internal), 1);
                let is_same =
                    written.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() <= step);
                assert!(is_same, "{what}: {written:?}, not {theirs:?}");
                assert_eq!(level_of(gl, textures[1], (target, internal), 0), other_level, "{what}");
            }
        }
    });
}

#[test]
fn a_compressed_texture_can_only_be_read_and_a_typed_adoption_names_the_ways_round() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let mut random = fastrand::Rng::with_seed(23);
        let kind @ (target, internal) = (ImageTarget::Texture2d, glow::COMPRESSED_RED_RGTC1);
        let texture = filled(gl, target, internal, &mut random);
        let theirs = level_of(gl, texture, kind, 0);
        let mut image = rig.adopt_untyped_image(texture, None, Flags::NONE).unwrap();
        assert_error!(image.map(&rig.stream), Error::UnsupportedFormat { .. });
        let mapped = image.map_read(&rig.stream).unwrap();
        let picture = mapped.picture();
        let mut bytes = rig.stream.alloc_zeros::<u8>(picture.byte_len().unwrap()).unwrap();
        let pitch = 8 * picture.format.pixel_bytes();
        mapped.copy_region_to(mapped.region(), &mut bytes, pitch, ORDERS[0]).unwrap();
        assert!(is_close(
            &values(picture, &rig.stream.clone_dtoh(&bytes).unwrap()),
            &theirs,
            Normalised(7)
        ));

        let texture = filled(gl, target, glow::RGB16F, &mut random);
        let refused = rig.adopt_image::<Rgba16F>(texture, target, Flags::NONE);
        let advice = assert_error!(refused, Error::UnsupportedFormat { .. });
        assert!(advice.contains("`Capture`") && advice.contains("adopt_untyped_image"), "{advice}");
    });
}

#[test]
fn geometry_is_tested_against_depth_that_cuda_wrote() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        for internal in [glow::DEPTH_COMPONENT24, glow::DEPTH_COMPONENT32F] {
            let source = scene(gl, glow::R32F, Some(0), [8, 8]).unwrap();
            let depth =
                filled(gl, ImageTarget::Texture2d, internal, &mut fastrand::Rng::with_seed(1));
            gl.framebuffer_texture_2d(
                glow::FRAMEBUFFER,
                glow::DEPTH_ATTACHMENT,
                glow::TEXTURE_2D,
                Some(depth),
                0,
            );
            let mut image = rig.adopt_untyped_image(depth, None, Flags::NONE).unwrap();
            gl::full_screen_program(gl, "out vec4 color; void main() { color = vec4(1); }");
            gl.viewport(0, 0, 8, 8);
            gl.enable(glow::DEPTH_TEST);
            for step in [3, 5] {
                // The triangle is at depth 0.5.
                let is_behind = |at: usize| at.is_multiple_of(step);
                let depths: Vec<f32> =
                    (0..64).map(|at| if is_behind(at) { 0.75 } else { 0.25 }).collect();
                let depths = rig.stream.clone_htod(&depths).unwrap();
                let mapped = image.map(&rig.stream).unwrap();
                mapped.copy_region_from(mapped.region(), &depths, 32, RowOrder::TopFirst).unwrap();
                mapped.unmap().unwrap();
                gl.clear(glow::COLOR_BUFFER_BIT);
                gl.draw_arrays(glow::TRIANGLES, 0, 3);
                let seen = gl::capture::<R32F>(
                    rig,
                    Attachment::color(source, 0),
                    [8, 8],
                    RowOrder::TopFirst,
                );
                assert_eq!(
                    seen.unwrap(),
                    (0..64).map(|at| f32::from(is_behind(at))).collect::<Vec<_>>()
                );
            }
        }
    });
}
