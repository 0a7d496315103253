//! A progressive path tracer on a worker thread, in a window that stays smooth.
//!
//! Drag to pan and scroll to zoom. Each move, and each resize, restarts the picture.

#[path = "../common/mod.rs"]
mod common;
mod script;
mod tracer;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use clap::Parser;
use common::Result;
use common::window::{App, GlWindow};
use cuda_gl_interop::channel::{self, ChannelOptions, GlReceiver};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, Interop, RowOrder, format::Rgba8};
use glutin::display::GlDisplay;
use script::Step;
use tracer::{Camera, Worker};
use winit::event::{MouseButton, MouseScrollDelta, WindowEvent};

/// A progressive path tracer. Drag to pan, scroll to zoom.
#[derive(Parser)]
struct Options {
    /// Play these steps and end: "pan DX DY; zoom STEPS; resize W H; samples N; shot FILE"
    #[arg(long, value_delimiter = ';', value_parser = script::parse)]
    script: Option<Vec<Step>>,
    #[arg(long, num_args = 2, value_names = ["WIDTH", "HEIGHT"], default_values_t = [1280, 720])]
    size: Vec<u32>,
    #[command(flatten)]
    route: common::RouteOption,
}

struct Viewer {
    /// Each frame comes with its number of samples. Dropping this ends the worker.
    frames: GlReceiver<[u8; 4], u32>,
    worker: Worker,
    camera: Arc<Mutex<Camera>>,
    interop: Interop,
    script: Option<VecDeque<Step>>,
    cursor: (f64, f64),
    is_dragging: bool,
    last_draw: Instant,
    frame_ms: f32,
}

impl Viewer {
    fn new(window: &GlWindow, options: Options) -> Result<Self> {
        let interop =
            unsafe { options.route.builder().build(|name| window.display.get_proc_address(name)) }?;
        common::use_program(interop.gl(), common::COVER, common::SHOW_TEXTURE)?;

        // The event loop sleeps until a frame has finished.
        let (sleeper, (width, height)) = (Arc::downgrade(&window.window), window.size());
        let wake = move || sleeper.upgrade().iter().for_each(|window| window.request_redraw());
        let (sender, frames) =
            channel::cuda_to_gl(&interop, width, height, ChannelOptions::new().wake(wake))?;
        common::print_route(&interop, frames.route());

        let camera = Arc::new(Mutex::new(Camera::START));
        let worker = Worker::start(&interop, sender, camera.clone())?;
        let script = options.script.map(VecDeque::from);
        Ok(Self {
            frames,
            worker,
            camera,
            interop,
            script,
            cursor: (0.0, 0.0),
            is_dragging: false,
            last_draw: Instant::now(),
            frame_ms: 0.0,
        })
    }

    fn move_camera(&mut self, change: impl FnOnce(&mut Camera)) {
        change(&mut self.camera.lock().expect("nothing panics with the camera locked"));
        self.frames.restart();
    }

    /// Plays the script's next step if it is due, and returns whether there are more.
    fn play(&mut self, window: &GlWindow, samples: u32) -> Result<bool> {
        let Some(script) = &mut self.script else { return Ok(true) };
        let Some(step) = script.pop_front() else { return Ok(false) };
        match step {
            Step::Pan(right, down) => self.move_camera(|camera| camera.pan(right, down)),
            Step::Zoom(steps) => self.move_camera(|camera| camera.zoom(steps)),
            Step::Resize(width, height) if self.frames.size() != (width, height) => {
                window.request_size(width, height);
                script.push_front(step);
            }
            Step::Samples(wanted) if samples < wanted => script.push_front(step),
            Step::Resize(..) | Step::Samples(_) => {}
            Step::Shot(path) => {
                println!("{}", self.title(samples));
                self.screenshot(&path)?;
            }
        }
        window.window.request_redraw();
        Ok(true)
    }

    fn screenshot(&self, path: &Path) -> Result {
        let ((width, height), stream) = (self.frames.size(), self.interop.cuda().default_stream());
        let mut capture = self.interop.create_capture::<Rgba8>(width, height)?;
        let pixels = stream.clone_dtoh(&capture.map(
            Attachment::color(None, 0),
            RowOrder::TopFirst,
            &stream,
        )?)?;
        common::ensure(pixels.iter().any(|&pixel| pixel != pixels[0]), "the window is blank")?;
        common::save_png(path, width, height, &pixels)
    }

    fn title(&self, samples: u32) -> String {
        format!("{:.1} ms a frame, {samples} samples, route {}", self.frame_ms, self.frames.route())
    }
}

impl App for Viewer {
    fn input(&mut self, event: &WindowEvent) {
        match *event {
            WindowEvent::MouseInput { button: MouseButton::Left, state, .. } => {
                self.is_dragging = state.is_pressed()
            }
            WindowEvent::CursorMoved { position, .. } => {
                let (x, y) = std::mem::replace(&mut self.cursor, position.into());
                if self.is_dragging {
                    self.move_camera(|camera| {
                        camera.pan((position.x - x) as f32, (position.y - y) as f32)
                    });
                }
            }
            WindowEvent::MouseWheel { delta: MouseScrollDelta::LineDelta(_, steps), .. } => {
                self.move_camera(|camera| camera.zoom(steps))
            }
            WindowEvent::MouseWheel { delta: MouseScrollDelta::PixelDelta(by), .. } => {
                self.move_camera(|camera| camera.zoom(by.y as f32 / 40.0))
            }
            _ => {}
        }
    }

    fn draw(&mut self, window: &GlWindow) -> Result<bool> {
        let (width, height) = window.size();
        if self.frames.size() != (width, height) {
            self.frames.resize(width, height)?;
            self.frames.restart();
        }

        if self.frames.is_finished() {
            return Err(self.worker.failure());
        }
        let gl = self.interop.gl();
        let job = self.frames.job();
        let mut samples = 0;
        if let Some(mut frame) = self.frames.latest()? {
            // Just after a restart, the picture is still the old camera's.
            if frame.job() == job {
                samples = *frame.value();
            }
            unsafe { gl.bind_texture(glow::TEXTURE_2D, Some(frame.texture::<Rgba8>()?)) };
        }
        unsafe {
            gl.viewport(0, 0, width as i32, height as i32);
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
        }

        let since_last = std::mem::replace(&mut self.last_draw, Instant::now()).elapsed();
        self.frame_ms += 0.1 * (since_last.as_secs_f32().min(0.25) * 1000.0 - self.frame_ms);
        window.window.set_title(&self.title(samples));
        self.play(window, samples)
    }
}

fn main() -> std::process::ExitCode {
    let options = Options::parse();
    common::report(common::window::run((options.size[0], options.size[1]), |window| {
        Viewer::new(window, options)
    }))
}
