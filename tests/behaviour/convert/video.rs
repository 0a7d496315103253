//! I420, the visible part of a coded picture, and left-sited chroma.

use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range, Siting};
use cuda_gl_interop::{Error, ImageShape, RegisterFlags, RowOrder, format::Rgba8};

use super::{SIZES, Standard, TOP, decode, encode, picture, sides};
use crate::assert_error;
use crate::support::{cuda, each_route};

const NV12: Encoding = Encoding::Nv12(Matrix::Bt709, Range::Limited);
const I420: Encoding = Encoding::I420(Matrix::Bt709, Range::Limited);
const I444: Encoding = Encoding::I444(Matrix::Bt709, Range::Limited);
const P010: Encoding = Encoding::P010(Matrix::Bt709, Range::Limited);

#[test]
fn i420_has_the_samples_of_nv12() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        for ((width, height), siting) in
            SIZES.into_iter().flat_map(|size| [(size, Siting::Center), (size, Siting::Left)])
        {
            let (rgba, pitch) = (picture(width * height), width.next_multiple_of(2));
            let layout = |encoding| {
                Layout::new(encoding, width as u32, height as u32, TOP).with_siting(siting)
            };
            let nv12 = encode(rig, &converter, &rgba, &layout(NV12), (width, height));
            let (luma, chroma) = nv12.split_at(pitch * height);
            let planes: [Vec<u8>; 3] = [
                luma.chunks(pitch).flat_map(|row| &row[..width]).copied().collect(),
                chroma.iter().step_by(2).copied().collect(),
                chroma[1..].iter().step_by(2).copied().collect(),
            ];
            let expected = decode(rig, &converter, &nv12, &layout(NV12), (width, height));
            assert_eq!(
                encode(rig, &converter, &rgba, &layout(I420), (width, height)),
                planes.concat()
            );
            assert_eq!(
                decode(rig, &converter, &planes.concat(), &layout(I420), (width, height)),
                expected
            );

            let padded = layout(I420).with_pitch(width + 3).with_chroma_pitch(pitch / 2 + 5);
            let mut apart =
                [(); 3].map(|()| stream.alloc_zeros::<u8>((width + 6) * height).unwrap());
            let mut pixels = stream.clone_htod(&rgba).unwrap();
            converter
                .three_planes_from_rgba(
                    (&pixels, Rgba8, sides((width, height)), TOP),
                    apart.each_mut(),
                    &padded,
                    stream,
                )
                .unwrap();
            converter
                .three_planes_to_rgba(
                    apart.each_ref(),
                    &padded,
                    (&mut pixels, Rgba8, sides((width, height)), TOP),
                    stream,
                )
                .unwrap();
            assert_eq!(stream.clone_dtoh(&pixels).unwrap(), expected);
            let cr = stream.clone_dtoh(&apart[2]).unwrap();
            assert!(
                planes[2]
                    .chunks(pitch / 2)
                    .zip(cr.chunks(pitch / 2 + 5))
                    .all(|(row, padded)| padded.starts_with(row))
            );
        }
        let decoded = Layout::new(I420, 1920, 1080, TOP).with_pitch(2048).with_plane_rows(1088);
        assert_eq!(decoded.byte_len().unwrap(), 2048 * 1088 + 1024 * (544 + 539) + 960);
    });
}

#[test]
fn by_default_chroma_lies_on_the_even_columns() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let sizes = SIZES.into_iter().chain([(5, 2)]);
        for ((width, height), (encoding, bits)) in
            sizes.flat_map(|size| [(size, (NV12, 8)), (size, (P010, 10))])
        {
            let (rgba, pitch) = (picture(width * height), width.next_multiple_of(2));
            let standard = Standard::new(Matrix::Bt709, Range::Limited, bits);
            let layout = Layout::new(encoding, width as u32, height as u32, TOP);
            let encoded = encode(rig, &converter, &rgba, &layout, (width, height));
            let decoded = decode(rig, &converter, &encoded, &layout, (width, height));
            let sample = |at: usize| match bits {
                8 => f64::from(encoded[at]),
                _ => f64::from(u16::from_le_bytes([encoded[2 * at], encoded[2 * at + 1]]) >> 6),
            };
            let chroma = |x: usize, y: usize, c: usize| {
                sample((height + y / 2) * pitch + x.min(pitch - 1) / 2 * 2 + c)
            };
            let exact = |x: usize, y: usize, c: usize| {
                let pixel = rgba[y.min(height - 1) * width + x.min(width - 1)];
                standard.encode([0, 1, 2].map(|c| f64::from(pixel[c]) / 255.0))[1 + c]
            };
            for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
                for c in 0..2 {
                    let (x, y) = (x & !1, y & !1);
                    let taps = [x.saturating_sub(1), x, x, x + 1]
                        .map(|x| exact(x, y, c) + exact(x, y + 1, c));
                    assert!(
                        (chroma(x, y, c) - taps.iter().sum::<f64>() / 8.0).abs() <= 0.51,
                        "{x},{y} of {layout:?}"
                    );
                }
                let [cb, cr] = [0, 1].map(|c| (chroma(x, y, c) + chroma(x + 1, y, c)) / 2.0);
                let wanted = standard.decode([sample(y * pitch + x), cb, cr]);
                for (got, wanted) in decoded[y * width + x].into_iter().zip(wanted) {
                    assert!(
                        (f64::from(got) - 255.0 * wanted).abs() <= 0.51,
                        "{x},{y} of {layout:?}"
                    );
                }
            }
        }
    });
}

#[test]
fn the_visible_part_is_a_crop_of_the_coded_picture() {
    each_route(|rig| {
        let (converter, rgba) = (Converter::new(&cuda()).unwrap(), picture(16 * 12));
        for encoding in [NV12, I420, P010, I444] {
            // Rows 2 to 7 in memory are rows 4 to 9 of the picture when it is upside down.
            for (order, top) in [(TOP, 2), (RowOrder::BottomFirst, 4)] {
                let coded = Layout::new(encoding, 16, 12, order).with_siting(Siting::Center);
                let visible = coded.with_visible(2, 2, 10, 6);
                let crop = |all: &[[u8; 4]]| -> Vec<_> {
                    all.chunks(16).skip(top).take(6).flat_map(|row| &row[2..12]).copied().collect()
                };
                let bytes = encode(rig, &converter, &rgba, &coded, (16, 12));
                let expected = crop(&decode(rig, &converter, &bytes, &coded, (16, 12)));
                assert_eq!(decode(rig, &converter, &bytes, &visible, (10, 6)), expected);

                let part = encode(rig, &converter, &crop(&rgba), &visible, (10, 6));
                assert_eq!(decode(rig, &converter, &part, &visible, (10, 6)), expected);
                assert!(part.iter().zip(&bytes).all(|(got, whole)| got == whole || *got == 0xee));
                assert!(part.iter().filter(|&&byte| byte != 0xee).count() <= part.len() * 60 / 192);
            }
        }
    });
}

#[test]
fn a_bad_crop_or_the_wrong_planes_are_refused() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        let (bytes, mut rgba) =
            (stream.alloc_zeros::<u8>(64).unwrap(), stream.alloc_zeros::<[u8; 4]>(16).unwrap());
        let [nv12, i420] = [NV12, I420].map(|encoding| Layout::new(encoding, 4, 4, TOP));
        for [x, y, width] in [[1, 0, 2], [0, 1, 2], [2, 0, 3], [0, u32::MAX - 1, 2]] {
            let result = converter.to_rgba(
                &bytes,
                &nv12.with_visible(x, y, width, 2),
                (&mut rgba, Rgba8, (4, 4), TOP),
                stream,
            );
            assert_error!(result, Error::InvalidArgument { argument: "visible", .. });
        }
        let two = converter.planes_to_rgba(
            (&bytes, &bytes),
            &i420,
            (&mut rgba, Rgba8, (4, 4), TOP),
            stream,
        );
        assert_error!(two, Error::InvalidArgument { argument: "layout", .. });
        let mut three = |layout| {
            converter.three_planes_to_rgba(
                [&bytes; 3],
                &layout,
                (&mut rgba, Rgba8, (4, 4), TOP),
                stream,
            )
        };
        assert_error!(three(nv12), Error::InvalidArgument { argument: "layout", .. });
        assert_error!(
            three(i420.with_chroma_pitch(63)),
            Error::InvalidArgument { argument: "cb", .. }
        );
        assert_eq!(stream.clone_dtoh(&rgba).unwrap(), [[0; 4]; 16]);
    });
}

#[test]
fn aligned_video_converts_like_unaligned_video() {
    each_route(|rig| {
        let (converter, stream, rgba) =
            (Converter::new(&cuda()).unwrap(), &rig.stream, picture(16 * 5));
        let mut image =
            rig.create_image::<Rgba8>(ImageShape::texture_2d(16, 5), RegisterFlags::NONE).unwrap();
        for encoding in [NV12, I420, P010, I444] {
            let layout = Layout::new(encoding, 16, 5, TOP);
            let unaligned = layout.with_pitch(34);
            let expected = decode(
                rig,
                &converter,
                &encode(rig, &converter, &rgba, &unaligned, (16, 5)),
                &unaligned,
                (16, 5),
            );
            let mut bytes = stream.alloc_zeros::<u8>(layout.byte_len().unwrap()).unwrap();
            image.write(0, 0, &rgba, TOP).unwrap();
            let mapped = image.map(stream).unwrap();
            converter.from_rgba(&mapped, &mut bytes, &layout, stream).unwrap();
            converter.to_rgba(&bytes, &layout, &mapped, stream).unwrap();
            drop(mapped);
            assert_eq!(image.read(0, 0, TOP).unwrap(), expected);
        }
    });
}
