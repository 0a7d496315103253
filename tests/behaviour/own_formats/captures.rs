//! Captures.

use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, HasContext};
use cuda_gl_interop::{
    Attachment, ContextKind, Error, ImageShape, PictureLayout, PixelFormat, RegisterFlags as Flags,
    RowOrder,
};

use crate::assert_error;
use crate::support::{Rig, each_route, each_route_in, gl, is_gles};

use super::Holds::{self, *};
use super::{ORDERS, is_close, read_back, scene, values};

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
