//! What the viewer shows and reports.

use cuda_gl_interop::{RowOrder, Scalar};
use half::{bf16, f16};

use crate::rig::{Plane, Process, Rig, eventually, plane};

const BACKGROUND: [u8; 3] = [32; 3];
const GREYS: [[u8; 3]; 4] = [[0; 3], [85; 3], [170; 3], [255; 3]];

pub fn ramp(name: &str) -> Plane {
    plane(name, Scalar::U8, &[2, 2], &[0u8, 1, 2, 3])
}

/// A script that takes these steps on each plane, with `#` as its position.
fn on_each(planes: &[Plane], steps: &str) -> String {
    let steps = (0..planes.len()).map(|position| steps.replace('#', &position.to_string()));
    steps.collect::<Vec<_>>().join(";key n;")
}

#[track_caller]
fn assert_has(title: &str, part: &str) {
    assert!(title.contains(part), "`{part}` is not in `{title}`");
}

#[test]
fn every_scalar_is_shown_and_read_exactly() {
    let of = |scalar, bytes: &[u8]| plane(&format!("{scalar:?}"), scalar, &[2, 2], bytes);
    macro_rules! case {
        ($scalar:ident, $values:expr, $last:literal) => {
            (of(Scalar::$scalar, bytemuck::cast_slice(&$values)), $last)
        };
    }
    let (planes, values): (Vec<_>, Vec<_>) = [
        case!(U8, [0u8, 80, 160, 240], "240"),
        case!(I8, [-100i8, -50, 0, 50], "50"),
        case!(U16, [0u16, 20000, 40000, 60000], "60000"),
        case!(I16, [-2000i16, -1000, 0, 1000], "1000"),
        case!(U32, [0, 1, 2, 3].map(|it| u32::MAX / 3 * it), "4294967295"),
        case!(I32, [-200000i32, -100000, 0, 100000], "100000"),
        case!(U64, [0, 1, 2, 3].map(|it| u64::MAX / 3 * it), "18446744073709551615"),
        case!(I64, [-2i64, -1, 0, 1].map(|it| (it << 60) + 1), "1152921504606846977"),
        case!(F32, [-0.2f32, -0.1, 0.0, 0.1], "0.1"),
        case!(F64, [-1.5e308, -0.5e308, 0.5e308, 1.5e308f64], "1.5e308"),
        case!(F16, [-1.0, -0.5, 0.0, 0.5].map(|it| f16::from_f32(it).to_bits()), "0.5"),
        case!(BF16, [-3.0, -1.0, 1.0, 3.0].map(|it| bf16::from_f32(it).to_bits()), "3"),
    ]
    .into_iter()
    .unzip();
    let rig = Rig::new();
    let _export = rig.export(&planes, "");
    let script = format!("cursor 48 48;{}", on_each(&planes, "title;shot #.png"));
    let titles = rig.view("--colormap gray", &script);
    for (position, value) in values.iter().enumerate() {
        assert_has(&titles[position], &format!("| [1, 1] = {value} |"));
        assert_eq!(rig.shot(&format!("{position}.png")).quarters(), GREYS, "{}", titles[position]);
    }
}

#[test]
fn each_layout_of_a_picture_looks_the_same() {
    let value = |c: usize, y: usize, x: usize| (100 * c + 8 * y + x) as u8;
    let hwc = |channels| -> Vec<u8> {
        let at = |it: usize| (it % channels, it / channels / 8, it / channels % 8);
        (0..64 * channels).map(at).map(|(c, y, x)| if c < 3 { value(c, y, x) } else { 0 }).collect()
    };
    let chw: Vec<u8> = (0..192).map(|it| value(it / 64, it / 8 % 8, it % 8)).collect();
    let floats: Vec<f32> = chw.iter().map(|&it| f32::from(it) / 255.0).collect();
    let turned = hwc(3).rchunks(24).collect::<Vec<_>>().concat();
    let mut turned = plane("turned", Scalar::U8, &[8, 8, 3], &turned);
    turned.1 = turned.1.with_row_order(RowOrder::BottomFirst);
    let planes = [
        plane("hwc", Scalar::U8, &[8, 8, 3], &hwc(3)),
        plane("rgba", Scalar::U8, &[8, 8, 4], &hwc(4)),
        plane("chw", Scalar::F32, &[3, 8, 8], &floats),
        plane("nhwc", Scalar::U8, &[1, 8, 8, 3], &hwc(3)),
        plane("nchw", Scalar::U8, &[1, 1, 1, 1, 1, 3, 8, 8], &chw),
        turned,
    ];
    let rig = Rig::new();
    let _export = rig.export(&planes, "");
    let titles = rig.view("", &format!("cursor 20 12;{}", on_each(&planes, "title;shot #.png")));
    for (position, title) in titles.iter().enumerate() {
        let shot = rig.shot(&format!("{position}.png"));
        for (x, y) in (0..64 * 64).map(|it| (it % 64, it / 64)) {
            assert_eq!(shot.at(x, y), [0, 1, 2].map(|c| value(c, y / 8, x / 8)), "{title}");
        }
    }
    assert_has(&titles[0], "hwc (1/6) u8 [8, 8, 3] hwc | 0 to 255 | [1, 2, :] = 10 110 210 |");
    assert_has(&titles[1], "[1, 2, :] = 10 110 210 0 |");
    assert_has(&titles[4], "[0, 0, 0, 0, 0, :, 1, 2] = 10 110 210 |");
    assert_has(&titles[5], "[6, 2, :] = 10 110 210 |");
}

#[test]
fn batches_and_feature_maps_are_grids() {
    let tiles = |len: usize, tile: fn(usize) -> usize| {
        (0..len).map(|it| 85 * tile(it) as u8).collect::<Vec<_>>()
    };
    let planes = [
        plane("nhw", Scalar::U8, &[4, 8, 8], &tiles(256, |it| it / 64)),
        plane("maps", Scalar::U8, &[2, 2, 8, 8], &tiles(256, |it| it / 64)),
        plane("last", Scalar::U8, &[2, 8, 8, 2], &tiles(256, |it| it / 128 * 2 + it % 2)),
        plane("nchw", Scalar::U8, &[4, 3, 8, 8], &tiles(768, |it| it / 192)),
        plane("nhwc", Scalar::U8, &[4, 8, 8, 3], &tiles(768, |it| it / 192)),
        plane("split", Scalar::U8, &[8, 8, 4], &tiles(256, |it| it % 4)),
    ];
    let rig = Rig::new();
    let _export = rig.export(&planes, "");
    let script = format!("cursor 1 62;{};key g;shot 5.png", on_each(&planes, "title;shot #.png"));
    let titles = rig.view("", &script);
    for position in 0..planes.len() {
        let shot = rig.shot(&format!("{position}.png"));
        assert_eq!((shot.quarters(), shot.at(32, 16)), (GREYS, BACKGROUND), "plane {position}");
    }
    assert_has(&titles[1], "[1, 0, 7, 0] = 170 |");
    assert_has(&titles[2], "[1, 7, 0, 0] = 170 |");
}

#[test]
fn the_option_overrides_the_metadata_and_that_the_guess() {
    let rig = Rig::new();
    let mut values = [0.5f32; 48];
    values[36..].fill(100.0);
    let _export =
        rig.export(&[ramp("flat"), plane("cube", Scalar::F32, &[4, 4, 3], &values)], "axes=chw");
    let titles = rig.view("--plane cube", "title;key p;title");
    // As RGBA, its large values are alpha, which has no part in the range.
    assert_has(&titles[0], "[4, 4, 3] chw | 0 to 1 |");
    assert_has(&titles[1], "flat (1/2) u8 [2, 2] | 0 to 3, gray");
    let titles = rig.view("--plane other --layout nhw", "title;key n;title");
    assert_has(&titles[0], "flat (1/2) u8 [2, 2], as there is no other");
    assert_has(&titles[1], "[4, 4, 3] nhw | 0.5 to 100, viridis");
}

#[test]
fn depth_has_a_colour_map_and_a_finite_range() {
    let rig = Rig::new();
    let planes = [
        plane("depth", Scalar::F32, &[2, 2], &[2.0, 6.0, f32::INFINITY, f32::NAN]),
        plane("void", Scalar::F32, &[2], &[f32::NEG_INFINITY, f32::NAN]),
    ];
    let _export = rig.export(&planes, "");
    let titles =
        rig.view("", "cursor 8 40;title;shot a.png;key c;key ];title;key r;title;key n;title");
    let (purple, yellow, magenta) = ([68, 1, 84], [253, 231, 37], [255, 0, 255]);
    assert_eq!(rig.shot("a.png").quarters(), [purple, yellow, yellow, magenta]);
    assert_has(&titles[0], "| 2 to 6, viridis | [1, 0] = inf |");
    assert_has(&titles[1], "| 2.4 to 6 held, inferno |");
    assert_has(&titles[2], "| 2 to 6, inferno |");
    assert_has(&titles[3], "| 0 to 1, inferno | [0] = -inf |");
    rig.view("--range -3,12 --colormap gray", "shot b.png");
    assert_eq!(rig.shot("b.png").quarters(), [GREYS[1], [153; 3], GREYS[3], magenta]);
}

#[test]
fn scalars_vectors_and_sizes_past_any_texture_are_shown() {
    let counting: Vec<u32> = (0..200_000).collect();
    let planes = [
        plane("scalar", Scalar::F64, &[], &[7.5]),
        plane("vector", Scalar::U32, &[4000], &counting[..4000]),
        plane("tall", Scalar::U32, &[100_000, 2], &counting),
    ];
    let rig = Rig::new();
    let _export = rig.export(&planes, "");
    let script = format!("cursor 20 2;{}", on_each(&planes, "title;shot #.png"));
    let titles = rig.view("--colormap gray", &script);
    assert_has(&titles[0], "[] = 7.5 |");
    assert_eq!(rig.shot("0.png").quarters(), [[128; 3]; 4]);
    assert_has(&titles[1], "0 to 3999, gray | [148] = 148 |");
    let vector = rig.shot("1.png");
    assert_eq!([vector.at(31, 62), vector.at(32, 62)], [GREYS[3], BACKGROUND]);
    assert_has(&titles[2], "0 to 200000, gray | [3906, 0] = 7812 |");
    let tall = rig.shot("2.png");
    // The last row of pixels is the mean of the last 64th of the values.
    assert_eq!([tall.at(20, 0), tall.at(20, 63), tall.at(8, 0)], [[2; 3], [253; 3], BACKGROUND]);
}

#[test]
fn zoom_and_pan_move_the_picture() {
    let rig = Rig::new();
    let _export = rig.export(&[ramp("data")], "");
    let script = "cursor 0 0;wheel 4;shot a.png;drag -64 0;shot b.png;title;key 0;shot c.png;key 1;shot d.png";
    assert_has(&rig.view("", script)[0], "[0, 1] = 1 |");
    assert_eq!(rig.shot("a.png").quarters(), [GREYS[0]; 4]);
    assert_eq!(rig.shot("b.png").quarters(), [GREYS[1]; 4]);
    assert_eq!(rig.shot("c.png").quarters(), GREYS);
    let actual = rig.shot("d.png");
    assert_eq!([31, 32, 33].map(|it| actual.at(it, it)), [GREYS[0], GREYS[3], BACKGROUND]);
}

#[test]
fn the_real_keyboard_and_mouse_work() {
    let rig = Rig::new();
    let _export = rig.export(&[plane("first", Scalar::U8, &[1], &[0u8]), ramp("second")], "");
    let viewer = Process::start(&mut rig.viewer(""));
    let xdotool =
        |line: &str| Process::start(rig.command("xdotool").args(line.split(' '))).end().1.concat();
    let window = eventually("the window", || {
        Some(xdotool("search --name first")).filter(|it| !it.is_empty())
    });
    let expect = |part: &str| {
        eventually(part, || {
            xdotool(&format!("getwindowname {window}")).contains(part).then_some(())
        });
    };
    xdotool(&format!("windowfocus --sync {window} mousemove --window {window} 40 8 key Tab"));
    expect("[0, 1] = 1 |");
    xdotool("key Up");
    expect("gray | frame");
    xdotool("key 0 s");
    expect("[0, 1] = 1 |");
    xdotool(&format!(
        "mousedown 1 mousemove --window {window} 10 8 mouseup 1 mousemove --window {window} 10 40"
    ));
    expect("[1, 1] = 3 |");
    xdotool(&format!("click --repeat 8 --delay 1 4 mousemove --window {window} 60 40 key c"));
    expect("viridis | [1, 1] = 3 |");
    xdotool("key q");
    let (status, _, errors) = viewer.end();
    assert_eq!((status, errors.trim()), (Some(0), "cuda-gl-view: saved socket-1.png"));
    assert_eq!(rig.shot("socket-1.png").quarters(), GREYS);
}

#[test]
fn a_file_needs_no_display_and_no_gl_and_has_the_pixels_of_the_window() {
    let rig = Rig::new();
    let values: Vec<f32> = (0..300 * 200).map(|it| (it as f32 * 0.01).sin()).collect();
    let planes = [ramp("first"), plane("waves", Scalar::F32, &[3, 100, 200], &values)];
    let _export = rig.export(&planes, "axes=nhw\nrange=-2,2\ncolormap=turbo\nnote=loss 0.5");
    let titles = rig.view("--plane waves", "title;shot window.png");
    assert_has(&titles[0], "| loss 0.5 | waves (2/2) f32 [3, 100, 200] nhw | -2 to 2, turbo |");

    let mut viewer = rig.viewer("--plane waves --out file.png");
    viewer.env_remove("DISPLAY").env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", "loaded");
    let process = Process::start(&mut viewer);
    let log = rig.path(&format!("loaded.{}", process.0.id()));
    process.succeed();
    assert_eq!(rig.shot("file.png"), rig.shot("window.png"));
    // The test driver loads GL by itself, so only what the viewer asks for counts.
    let log = std::fs::read_to_string(log).unwrap();
    let loaded: String = log.lines().filter(|line| line.contains("cuda-gl-view")).collect();
    assert!(loaded.contains("libcuda"));
    assert!(!loaded.contains("libGL") && !loaded.contains("libEGL"), "{loaded}");

    let titles = rig.view("--range 0,1 --colormap gray", "title");
    assert_has(&titles[0], "| 0 to 1 held, gray |");
    Process::start(&mut rig.viewer("--plane other --out a.png"))
        .fail(1, r#"only ["first", "waves"]"#);
    Process::start(&mut rig.viewer("--out no/a.png")).fail(1, "cannot save no/a.png");
}

#[test]
fn zoomed_out_no_line_or_lone_value_is_lost() {
    let side = 1024;
    let rows: Vec<usize> = (0..20).map(|it| 49 * it + 3).collect();
    let mut lines = vec![0u8; side * side];
    for row in &rows {
        lines[row * side..][..side].fill(1);
    }
    let mut specks = vec![0f32; side * side];
    specks[700 * side + 33] = 1.0;
    specks[100 * side + 901] = f32::NAN;
    let planes = [
        plane("lines", Scalar::Bool, &[side, side], &lines),
        plane("specks", Scalar::F32, &[side, side], &specks),
    ];
    let rig = Rig::new();
    let _export = rig.export(&planes, "");
    rig.view("--colormap gray", &on_each(&planes, "shot #.png"));
    let lines = rig.shot("0.png");
    let drawn: Vec<_> = (0..64).filter(|&y| lines.at(9, y) == GREYS[1]).collect();
    assert_eq!(drawn, rows.iter().map(|row| row / 16).collect::<Vec<_>>());
    let specks = rig.shot("1.png");
    assert_eq!(
        [specks.at(2, 43), specks.at(3, 43), specks.at(56, 6)],
        [GREYS[1], GREYS[0], [255, 0, 255]]
    );
}

#[test]
fn a_stray_value_does_not_hide_the_picture() {
    let mut color = vec![0.5f32; 3 * 64 * 64];
    color[5] = 30.0;
    let mut depth: Vec<f32> = (0..128 * 128).map(|it| (it / 128) as f32).collect();
    depth[0] = 1e30;
    let planes = [
        plane("color", Scalar::F32, &[3, 64, 64], &color),
        plane("depth", Scalar::F32, &[128, 128], &depth),
    ];
    let rig = Rig::new();
    let _export = rig.export(&planes, "");
    let titles = rig.view("", &on_each(&planes, "title;shot #.png"));
    let color = rig.shot("0.png");
    assert_eq!([color.at(4, 0), color.at(5, 0)], [[128; 3], [255, 128, 128]]);
    assert_has(&titles[1], "| 0 to 158.75, viridis |");
}
