//! 64 cameras draw into one render target, which becomes a model's tensors without leaving the GPU.

mod common;

use std::path::{Path, PathBuf};

use clap::Parser;
use common::{Result, scene};
use cuda_gl_interop::convert::{Axes, Conversion, Converter, Projection};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{ImageShape, Scalar, TargetParts, TensorLayout, format::Rgba8};

/// Renders a batch of cameras with no window, and makes tensors of colour, depth and ids.
#[derive(Parser)]
struct Options {
    /// Each camera's width and height
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(32..=1024))]
    size: u32,
    /// Where to save a contact sheet, with colour beside depth
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    route: common::RouteOption,
}

const CAMERAS: usize = 64;

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    let shape = ImageShape::array_2d(options.size, options.size, CAMERAS as u32);
    let parts = TargetParts::DEPTH | TargetParts::IDS;
    let mut target = interop.create_render_target::<Rgba8>(shape, parts)?;
    common::print_route(&interop, target.route());
    let gl = interop.gl();
    let stream = interop.cuda().new_stream()?;
    let scene = scene::Scene::new(gl)?;
    let converter = Converter::new(interop.cuda())?;

    let size = options.size as usize;
    let color_layout = TensorLayout::new(Scalar::F16, &[CAMERAS, 3, size, size])?;
    let depth_layout = TensorLayout::new(Scalar::F32, &[CAMERAS, size, size])?;
    let id_layout = TensorLayout::new(Scalar::U32, &[CAMERAS, size, size])?;
    let mut halves = stream.alloc_zeros::<u16>(CAMERAS * 3 * size * size)?;
    let mut metres = stream.alloc_zeros::<f32>(CAMERAS * size * size)?;
    let mut ids = stream.alloc_zeros::<u32>(CAMERAS * size * size)?;
    let planar = Conversion::new(Axes::Nchw);
    let plain = Conversion::new(Axes::Nhw);
    let metric = plain.with_metric_depth(Projection::perspective(scene::NEAR, scene::FAR));

    // A simulator would repeat the rest for each step.
    unsafe {
        gl.viewport(0, 0, size as i32, size as i32);
        gl.enable(glow::DEPTH_TEST);
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(target.layered_framebuffer()?));
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &scene::SKY);
        gl.clear_buffer_u32_slice(glow::COLOR, 1, &[0; 4]);
        gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[1.0]);
    }
    for camera in 0..CAMERAS {
        unsafe { gl.bind_framebuffer(glow::FRAMEBUFFER, Some(target.framebuffer(camera as u32)?)) };
        scene.draw(gl, scene::Camera::new(camera));
    }

    let views = target.for_cuda(&stream)?; // The one hand-over, for all parts and layers.
    let (depth_view, id_view) = views.depth.zip(views.ids).ok_or("a part is missing")?;
    converter.to_tensor(&views.color, &mut halves, &color_layout, &planar, &stream)?;
    converter.to_tensor(&depth_view, &mut metres, &depth_layout, &metric, &stream)?;
    converter.to_tensor(&id_view, &mut ids, &id_layout, &plain, &stream)?;

    // A model would take the tensors here. They come to the host only to be saved and checked.
    let batch = Batch {
        size,
        halves: stream.clone_dtoh(&halves)?,
        metres: stream.clone_dtoh(&metres)?,
        ids: stream.clone_dtoh(&ids)?,
    };
    if let Some(path) = options.out {
        batch.save(&path)?;
    }
    batch.check()
}

/// The tensors, on the host. Row 0 is the top of a picture.
struct Batch {
    size: usize,
    halves: Vec<u16>,
    metres: Vec<f32>,
    ids: Vec<u32>,
}

impl Batch {
    /// The colour, distance and id of one pixel.
    fn at(&self, camera: usize, row: usize, column: usize) -> ([u8; 3], f32, u32) {
        let index = |plane: usize| (plane * self.size + row) * self.size + column;
        let color = [0, 1, 2].map(|channel| self.halves[index(3 * camera + channel)]);
        let color = color.map(|half| (255.0 * common::half_to_f32(half)).round() as u8);
        (color, self.metres[index(camera)], self.ids[index(camera)])
    }

    /// Each camera sees the lamp in its middle, from a distance of its own.
    fn check(&self) -> Result {
        let middle = self.size / 2;
        let mut worst = 0.0f32;
        let y = 1.0 - (2 * middle + 1) as f32 / self.size as f32;
        for camera in 0..CAMERAS {
            let seen @ (color, metres, id) = self.at(camera, middle, middle);
            let expected = (scene::LAMP, scene::Camera::new(camera).lamp_depth(y), scene::LAMP_ID);
            let error = (metres / expected.1 - 1.0).abs();
            common::ensure(
                color == expected.0 && error < 0.001 && id == expected.2,
                format!("camera {camera} saw {seen:?}, not {expected:?}"),
            )?;
            worst = worst.max(error);
        }
        println!(
            "{CAMERAS} cameras saw the lamp's colour and id, and its depth to {:.4}%",
            100.0 * worst
        );
        Ok(())
    }

    /// Eight by eight cameras: on the left their colour, and on the right their depth, near as bright.
    fn save(&self, path: &Path) -> Result {
        let size = self.size;
        let side = 8 * size;
        let pixel = |x: usize, y: usize| {
            let ([r, g, b], metres, _) =
                self.at(y / size * 8 + x % side / size, y % size, x % size);
            let nearness = (1.25 - metres / 9.0).clamp(0.0, 1.0);
            let heat = [0.8, 1.6, 3.0, 0.0].map(|power| (255.0 * nearness.powf(power)) as u8);
            if x < side { [r, g, b, 255] } else { heat }
        };
        let sheet: Vec<_> =
            (0..side).flat_map(|y| (0..2 * side).map(move |x| pixel(x, y))).collect();
        common::save_png(path, 2 * side as u32, side as u32, &sheet)
    }
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
