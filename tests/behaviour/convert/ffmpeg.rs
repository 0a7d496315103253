//! Video's colours, against FFmpeg's own conversion.

use std::fs;
use std::process::Command;

use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range, Siting};

use super::{TOP, decode, encode, sides};
use crate::support::{cuda, each_route};

const SIZE: (usize, usize) = (32, 8);

/// Converts one raw frame with `filters`.
fn ffmpeg(frame: &[u8], from: &str, filters: &str, to: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("frame");
    fs::write(&input, frame).unwrap();
    let size = format!("{}x{}", SIZE.0, SIZE.1);
    let output = Command::new("ffmpeg")
        .args(["-v", "error", "-f", "rawvideo", "-pix_fmt", from, "-s", &size, "-i"])
        .arg(&input)
        .args(["-vf", filters, "-f", "rawvideo", "-pix_fmt", to, "-"])
        .output()
        .expect("this test needs ffmpeg");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Each column has a colour of its own, so that chroma in the wrong place is far off. All rows have
/// the same chroma, since FFmpeg blends it between rows and we repeat it.
fn stripes() -> Vec<[u8; 4]> {
    let mut random = fastrand::Rng::with_seed(1);
    let columns: Vec<[u8; 3]> = (0..SIZE.0).map(|_| [(); 3].map(|()| random.u8(..220))).collect();
    let row = |y: u8| columns.iter().map(move |[r, g, b]| [r + 5 * y, g + 5 * y, b + 5 * y, 255]);
    (0..SIZE.1 as u8).flat_map(row).collect()
}

fn codes(bytes: &[u8], pixel_format: &str) -> Vec<u16> {
    if pixel_format == "p010le" {
        bytes.chunks(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]]) >> 6).collect()
    } else {
        bytes.iter().map(|&byte| byte.into()).collect()
    }
}

fn greatest_difference(ours: &[u8], theirs: &[u8], pixel_format: &str) -> u16 {
    assert_eq!(ours.len(), theirs.len());
    let pairs = codes(ours, pixel_format).into_iter().zip(codes(theirs, pixel_format));
    pairs.map(|(ours, theirs)| ours.abs_diff(theirs)).max().unwrap()
}

#[test]
#[ignore = "needs ffmpeg, which scripts/test installs"]
fn every_encoding_is_within_one_code_of_ffmpeg() {
    type New = fn(Matrix, Range) -> Encoding;
    let encodings: [(New, _, _); 4] = [
        (Encoding::Nv12, "nv12", "yuv420p"),
        (Encoding::P010, "p010le", "yuv420p10le"),
        (Encoding::I420, "yuv420p", "yuv420p"),
        (Encoding::I444, "yuv444p", "yuv444p"),
    ];
    let colours = [
        (Matrix::Bt601, Range::Full, "470bg", "full"),
        (Matrix::Bt709, Range::Limited, "709", "limited"),
        (Matrix::Bt2020, Range::Limited, "2020_ncl", "limited"),
    ];
    let rgba = stripes();
    let (width, height) = sides(SIZE);
    let mut cases = Vec::new();
    for (encoding, name, planar) in encodings {
        for (matrix, range, matrix_name, range_name) in colours {
            // Neither side is told where chroma lies, so their defaults are compared too.
            let there = format!(
                "format=gbrp,zscale=m={matrix_name}:r={range_name}:f=bilinear,format={planar}"
            );
            // Otherwise FFmpeg would narrow the full range as it repacks the planes.
            let there = format!("{there},setrange=limited");
            let back = format!(
                "format={planar},zscale=min={matrix_name}:rin={range_name}:f=bilinear,format=gbrp"
            );
            let video = ffmpeg(rgba.as_flattened(), "rgba", &there, name);
            let decoded = ffmpeg(&video, name, &back, "rgba");
            cases.push((
                Layout::new(encoding(matrix, range), width, height, TOP),
                name,
                video,
                decoded,
            ));
        }
    }
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        for (layout, name, video, decoded) in &cases {
            let ours = encode(rig, &converter, &rgba, layout, SIZE);
            assert!(greatest_difference(&ours, video, name) <= 1, "to {layout:?}");
            let difference = |layout: &Layout| {
                let ours = decode(rig, &converter, video, layout, SIZE);
                greatest_difference(ours.as_flattened(), decoded, "rgba")
            };
            assert!(difference(layout) <= 1, "from {layout:?}");
            // The picture does tell the two sitings apart.
            assert!(*name == "yuv444p" || difference(&layout.with_siting(Siting::Center)) > 10);
        }
    });
}
