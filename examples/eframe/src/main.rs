//! Shows a CUDA worker's frames in an egui window. Options: `--route NAME`, `--frames N`.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cuda_gl_interop::channel::{self, ChannelOptions, CudaSender, GlReceiver};
use cuda_gl_interop::cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cuda_gl_interop::{Error, Interop, format::Rgba8};
use eframe::egui::{self, Color32, Event, Rect, ViewportCommand, emath::GuiRounding, pos2};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PTX: &str = include_str!("../../common/silk.ptx");

fn work(cuda: &Arc<CudaContext>, mut sender: CudaSender<[u8; 4]>, speed: &Mutex<f32>) -> Result {
    let (stream, silk) = (cuda.new_stream()?, cuda.load_module(PTX.into())?.load_function("silk")?);
    let mut time = 0.0f32;
    loop {
        let start = Instant::now();
        let published = sender.acquire(&stream, Duration::MAX).and_then(|mut slot| {
            let (width, height) = slot.size();
            let grid_dim = (width.div_ceil(16), height.div_ceil(16), 1);
            let config = LaunchConfig { grid_dim, block_dim: (16, 16, 1), shared_mem_bytes: 0 };
            let mut launch = stream.launch_builder(&silk);
            // SAFETY: these are the kernel's arguments, and it writes `width` × `height` pixels.
            unsafe { launch.arg(&mut slot).arg(&width).arg(&height).arg(&time).launch(config) }?;
            slot.publish(())
        });
        match published {
            // The window never holds the worker up, so it would fill the GPU with unseen frames.
            Ok(_) => thread::sleep(Duration::from_millis(8)),
            // The kernel's module must not be unloaded while a launch is queued.
            Err(Error::Disconnected { .. }) => return Ok(stream.synchronize()?),
            Err(error) => return Err(error.into()),
        }
        time += *speed.lock().unwrap() * start.elapsed().as_secs_f32();
    }
}

struct App<'a> {
    /// An `Option`, because `on_exit` must drop it through `&mut self`.
    running: Option<(GlReceiver<[u8; 4]>, JoinHandle<Result>, Interop)>,
    speed: Arc<Mutex<f32>>,
    texture: Option<egui::TextureId>,
    frames: Option<u64>,
    /// Where the screenshot of `--frames` must show which pixels.
    expected: Option<(Rect, Vec<[u8; 4]>)>,
    outcome: &'a mut Option<Result>,
}

impl App<'_> {
    fn draw(&mut self, ui: &mut egui::Ui, host: &mut eframe::Frame) -> Result {
        let Some((receiver, ..)) = &mut self.running else { return Ok(()) };
        let (route, mut speed) = (receiver.route(), *self.speed.lock().unwrap());
        let channel::Counts { published, shown, skipped, .. } = receiver.counts();
        egui::Panel::top("controls").show_inside(ui, |ui| {
            ui.label(format!("{route}: {published} published, {shown} shown, {skipped} skipped"));
            ui.add(egui::Slider::new(&mut speed, 0.0..=4.0).text("speed"));
        });
        *self.speed.lock().unwrap() = speed;

        // One texel for each pixel of the screen. A panel can be empty, but a channel cannot.
        let area = (ui.available_rect_before_wrap() * ui.pixels_per_point()).round_to_pixels(1.0);
        let size = ((area.width() as u32).max(1), (area.height() as u32).max(1));
        if size != receiver.size() {
            receiver.resize(size.0, size.1)?;
        }
        // A screenshot is of a later repaint, so the picture stands still for it.
        let frame = if self.expected.is_some() { receiver.current() } else { receiver.latest()? };
        let Some(mut frame) = frame else { return Ok(()) };
        // The texture keeps its name, so egui is told of it once.
        let texture = frame.texture::<Rgba8>()?;
        let id = *self.texture.get_or_insert_with(|| host.register_native_glow_texture(texture));
        let uv = Rect::from_min_max(pos2(0.0, 1.0), pos2(1.0, 0.0)); // Row 0 is the bottom.
        ui.painter().image(id, area / ui.pixels_per_point(), uv, Color32::WHITE);

        let shown = shown + u64::from(frame.is_new());
        if self.expected.is_some() {
            ui.request_repaint(); // The channel does not wake a window that takes no frames.
        } else if self.frames.is_some_and(|frames| shown >= frames) && frame.size() == size {
            let top_first = frame.read()?.rchunks(size.0 as usize).flatten().copied().collect();
            self.expected = Some((area, top_first));
            ui.send_viewport_cmd(ViewportCommand::Screenshot(Default::default()));
        }
        Ok(())
    }

    /// The verdict of `--frames`, if this event is its screenshot.
    fn check(&self, event: &Event) -> Option<Result> {
        let Event::Screenshot { image, .. } = event else { return None };
        let (area, expected) = self.expected.as_ref()?;
        let mut pairs = image.region(area, None).pixels.into_iter().zip(expected);
        // egui dithers, so a colour can be a little off.
        let same = pairs.all(|(a, b)| (0..3).all(|c| a[c].abs_diff(b[c]) <= 2));
        let painted = expected.iter().all(|pixel| pixel[3] == 255); // A new slot is zeros.
        Some(if same && painted { Ok(()) } else { Err("the picture is not in the window".into()) })
    }
}

impl eframe::App for App<'_> {
    fn ui(&mut self, ui: &mut egui::Ui, host: &mut eframe::Frame) {
        if self.outcome.is_none() {
            let verdict = ui.input(|input| input.events.iter().find_map(|event| self.check(event)));
            *self.outcome = verdict.or_else(|| self.draw(ui, host).err().map(Err));
        }
        if self.outcome.is_some() {
            ui.send_viewport_cmd(ViewportCommand::Close);
        }
    }

    // `Drop` is too late: by then egui has deleted each texture that it was told of.
    fn on_exit(&mut self, _gl: Option<&eframe::glow::Context>) {
        let Some((receiver, worker, interop)) = self.running.take() else { return };
        println!("frames shown: {}", receiver.counts().shown);
        drop(receiver); // This ends the worker, whose own error says more than `Disconnected`.
        if let Err(error) = worker.join().unwrap_or_else(|_| Err("the worker panicked".into())) {
            *self.outcome = Some(Err(error));
        }
        drop(interop); // Last, or the slots that the worker had would leak.
    }
}

fn run() -> Result {
    let (mut route, mut frames, mut outcome) = (None, None, None);
    let mut args = std::env::args().skip(1);
    while let Some(name) = args.next() {
        match (name.as_str(), args.next()) {
            ("--route", Some(name)) => route = Some(name.parse()?),
            ("--frames", Some(n)) => frames = Some(n.parse().or(Err("--frames takes a number"))?),
            _ => return Err("the options are --route NAME and --frames N".into()),
        }
    }
    let create: eframe::AppCreator = Box::new(|cc| {
        let loader = cc.get_proc_address.as_deref().ok_or("eframe gave no GL loader")?;
        let builder = Interop::builder().allow_host_copy(true).route(route);
        // SAFETY: eframe's context is current, and outlives `on_exit`, which ends the worker.
        let interop = unsafe { builder.build(loader) }?;
        let (ctx, cuda) = (cc.egui_ctx.clone(), interop.cuda().clone());
        let options = ChannelOptions::new().wake(move || ctx.request_repaint());
        // The panel has no size before the first layout.
        let (sender, receiver) = channel::cuda_to_gl(&interop, 1, 1, options)?;
        println!("route: {}", receiver.route());
        let speed = Arc::new(Mutex::new(1.0));
        let shared = speed.clone();
        let worker = thread::spawn(move || work(&cuda, sender, &shared));
        let (running, outcome) = (Some((receiver, worker, interop)), &mut outcome);
        Ok(Box::new(App { running, speed, texture: None, frames, expected: None, outcome }))
    });
    let viewport = egui::ViewportBuilder::default().with_inner_size([400.0, 300.0]);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    eframe::run_native("Silk", options, create).map_err(|error| error.to_string())?;
    outcome.unwrap_or(if frames.is_some() { Err("the window closed early".into()) } else { Ok(()) })
}

fn main() {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}
