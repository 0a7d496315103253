//! `silk.cu`, and the same picture on the CPU to check it against.

pub const PTX: &str = include_str!("silk.ptx");

fn fold(mut x: f32, mut y: f32, time: f32) -> f32 {
    for k in [1.0, 2.0, 3.0, 4.0, 5.0] {
        x += 0.62 / k * (1.35 * k * y + time + 0.9 * k).sin();
        y += 0.62 / k * (1.15 * k * x - 0.7 * time + 1.7 * k).cos();
    }
    (x + y).sin()
}

fn pixel(x: f32, y: f32, time: f32) -> [u8; 3] {
    let here = fold(x, y, time);
    let slope = (fold(x + 0.01, y + 0.01, time) - here) * 40.0;
    let light = 0.5 + 0.5 * slope / slope.hypot(1.0);
    [0.0, 1.0, 2.0].map(|channel: f32| {
        let dye = 0.5 + 0.5 * (1.7 * here + 0.85 * channel + 3.9).cos();
        (255.0 * (dye * (0.2 + 0.9 * light) + 0.5 * light.powi(14))).round() as u8
    })
}

/// `pixels` has its top row first. The GPU's fast sines are worth a code value or two.
pub fn check(pixels: &[[u8; 4]], width: u32, height: u32, time: f32) -> super::Result {
    let (width, height) = (width as usize, height as usize);
    let scale =
        |index: usize, size: usize| 4.0 * (index as f32 - 0.5 * size as f32) / height as f32;
    let differences = pixels.iter().enumerate().flat_map(|(index, seen)| {
        let expected =
            pixel(scale(index % width, width), scale(height - 1 - index / width, height), time);
        [0, 1, 2].map(|channel| expected[channel].abs_diff(seen[channel]))
    });
    let worst = differences.max().unwrap_or(u8::MAX);
    println!("largest difference from the CPU's picture: {worst} of 255");
    super::ensure(worst <= 2, "the picture is wrong")
}
