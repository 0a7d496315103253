//! The event loop. It draws only after input or a new frame.

use std::collections::VecDeque;
use std::io::{BufRead, Write, stdin, stdout};
use std::path::PathBuf;

use cuda_gl_interop::ipc::Address;
use winit::application::ApplicationHandler;
use winit::event::{MouseButton, MouseScrollDelta, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoopProxy};
use winit::keyboard::{Key, NamedKey};
use winit::window::WindowId;

use crate::canvas::Canvas;
use crate::controls::{Controls, Shown};
use crate::options::Options;
use crate::receiver::Receiver;
use crate::renderer::Renderer;
use crate::report::{Result, report};
use crate::script::Step;
use crate::source::Source;
use crate::sys;
use crate::title::Title;
use crate::window::GlWindow;

const ARROW_PIXELS: f64 = 48.0;
/// How far a touchpad scrolls for one step of a wheel.
const PIXELS_PER_STEP: f64 = 40.0;
const DEFAULT_SIZE: [u32; 2] = [1280, 720];

/// Why another thread wakes the event loop.
#[derive(Debug)]
enum Wake {
    News,
    Show(Address),
    Quit,
}

pub(crate) fn run(address: Address, options: Options) -> Result {
    let event_loop = sys::event_loop()?;
    if options.names_from_input {
        let proxy = event_loop.create_proxy();
        std::thread::Builder::new().name("input".into()).spawn(move || read_names(&proxy))?;
    }
    let mut app = App {
        renderer: None,
        canvas: None,
        receiver: None,
        proxy: event_loop.create_proxy(),
        controls: options.controls(),
        shown: None,
        title: Title::new(address.to_string()),
        address,
        device: options.device,
        size: options.size.unwrap_or(DEFAULT_SIZE),
        script: (!options.script.is_empty()).then(|| options.script.into()),
        is_dragging: false,
        saves_next_picture: false,
        result: Ok(()),
    };
    let ended = event_loop.run_app(&mut app);
    app.result?;
    Ok(ended.map_err(|error| format!("the display was lost: {}", crate::report::reason(&error)))?)
}

fn read_names(proxy: &EventLoopProxy<Wake>) {
    for name in stdin().lock().split(0).map_while(std::io::Result::ok) {
        let wake = match &*String::from_utf8_lossy(&name) {
            "" => Wake::Quit,
            name => Wake::Show(Address::name(name)),
        };
        let _closed_already = proxy.send_event(wake);
    }
}

struct App {
    /// It comes before the canvas, so that it is dropped while the GL context is current.
    renderer: Option<Renderer>,
    canvas: Option<Canvas>,
    receiver: Option<Receiver>,
    proxy: EventLoopProxy<Wake>,
    controls: Controls,
    shown: Option<Shown>,
    title: Title,
    address: Address,
    device: Option<usize>,
    size: [u32; 2],
    script: Option<VecDeque<Step>>,
    is_dragging: bool,
    saves_next_picture: bool,
    result: Result,
}

impl App {
    /// The window comes first, so that an exporter that sees a reader knows that it has opened.
    fn open(&mut self, event_loop: &ActiveEventLoop) -> Result {
        let canvas =
            GlWindow::open(event_loop, &self.title.text(), self.size).and_then(Canvas::new);
        self.canvas =
            Some(canvas.map_err(|error| format!("cannot open a window with GL 3.3: {error}"))?);
        self.start_receiving()
    }

    /// Shows another export, with the user's choices kept.
    fn switch_to(&mut self, address: Address) -> Result {
        if address == self.address {
            return Ok(());
        }
        self.title = Title::new(address.to_string());
        self.address = address;
        self.renderer = None;
        self.start_receiving()
    }

    fn start_receiving(&mut self) -> Result {
        let source = Source::open(self.address.clone(), self.device)?;
        let proxy = self.proxy.clone();
        let wake = move || {
            let _closed_already = proxy.send_event(Wake::News);
        };
        self.receiver = Some(Receiver::start(source, wake)?);
        Ok(())
    }

    fn request_redraw(&self) {
        if let Some(canvas) = &self.canvas {
            canvas.window.window.request_redraw();
        }
    }

    fn exit_on_error(&mut self, event_loop: &ActiveEventLoop, result: Result) {
        if result.is_err() && self.result.is_ok() {
            self.result = result;
            event_loop.exit();
        }
    }

    fn redraw(&mut self, event_loop: &ActiveEventLoop) -> Result {
        self.draw()?;
        self.take_step(event_loop)?;
        let Some(canvas) = &self.canvas else { return Ok(()) };
        if std::mem::take(&mut self.saves_next_picture) {
            let path = unused_path(&self.address.to_string());
            match canvas.save(&path) {
                Ok(()) => report(format_args!("saved {}", path.display())),
                Err(error) => report(error),
            }
        }
        canvas.window.present()
    }

    fn draw(&mut self) -> Result {
        let (Some(canvas), Some(receiver)) = (&mut self.canvas, &self.receiver) else {
            return Ok(());
        };
        canvas.clear();
        let mut latest = receiver.latest();
        latest.is_announced = false;
        self.title.describe_exporter(&latest);
        if let Some(received) = &latest.received {
            let renderer = match self.renderer.take().filter(|it| it.serves(&received.stream)) {
                Some(renderer) => renderer,
                None => Renderer::new(canvas, &received.stream)?,
            };
            let shown = self.renderer.insert(renderer).draw(canvas, received, &self.controls)?;
            self.title.describe_picture(self.shown.insert(shown), &self.controls);
        }
        latest.failure.take().map_or(Ok(()), Err)
    }

    /// Takes one step for each picture, so that each step sees what the one before did.
    fn take_step(&mut self, event_loop: &ActiveEventLoop) -> Result {
        let (Some(script), Some(canvas)) = (&mut self.script, &self.canvas) else { return Ok(()) };
        match script.pop_front() {
            None => event_loop.exit(),
            Some(Step::Wait(text)) if !self.title.text().contains(&text) => {
                script.push_front(Step::Wait(text));
                return Ok(());
            }
            Some(Step::Wait(_)) => {}
            Some(Step::Key(key)) => self.key(event_loop, key),
            Some(Step::Cursor(pixel)) => self.controls.cursor = Some(pixel),
            Some(Step::Drag(pixels)) => self.drag(pixels),
            Some(Step::Wheel(steps)) => self.wheel(steps),
            Some(Step::Title) => writeln!(stdout(), "{}", self.title.text())?,
            Some(Step::Shot(path)) => canvas.save(&path)?,
        }
        self.request_redraw();
        Ok(())
    }

    fn key(&mut self, event_loop: &ActiveEventLoop, key: char) {
        match (key, &self.shown) {
            ('q', _) => event_loop.exit(),
            ('s', _) => self.saves_next_picture = true,
            (_, Some(shown)) => self.controls.key(key, shown),
            (_, None) => {}
        }
    }

    fn drag(&mut self, pixels: [f64; 2]) {
        if let Some(shown) = &self.shown {
            self.controls.camera.drag(pixels, shown.extents);
        }
    }

    fn wheel(&mut self, steps: f64) {
        if let Some(shown) = &self.shown {
            self.controls.wheel(steps, shown);
        }
    }

    fn input(&mut self, event_loop: &ActiveEventLoop, event: WindowEvent) {
        match event {
            // The keys that are down when the window gains the focus were meant for another one.
            WindowEvent::KeyboardInput { event, is_synthetic: false, .. }
                if event.state.is_pressed() =>
            {
                match event.logical_key {
                    Key::Character(text) => text.chars().for_each(|key| self.key(event_loop, key)),
                    Key::Named(NamedKey::Tab) => self.key(event_loop, 'n'),
                    Key::Named(NamedKey::Escape) => self.key(event_loop, 'q'),
                    Key::Named(NamedKey::ArrowLeft) => self.drag([ARROW_PIXELS, 0.0]),
                    Key::Named(NamedKey::ArrowRight) => self.drag([-ARROW_PIXELS, 0.0]),
                    Key::Named(NamedKey::ArrowUp) => self.drag([0.0, ARROW_PIXELS]),
                    Key::Named(NamedKey::ArrowDown) => self.drag([0.0, -ARROW_PIXELS]),
                    _ => return,
                }
            }
            WindowEvent::MouseInput { state, button: MouseButton::Left, .. } => {
                self.is_dragging = state.is_pressed();
            }
            WindowEvent::CursorMoved { position, .. } => {
                let before = self.controls.cursor.replace(position.into());
                if let Some([x, y]) = before.filter(|_| self.is_dragging) {
                    self.drag([position.x - x, position.y - y]);
                }
            }
            WindowEvent::CursorLeft { .. } => self.controls.cursor = None,
            WindowEvent::MouseWheel { delta, .. } => self.wheel(match delta {
                MouseScrollDelta::LineDelta(_, steps) => steps.into(),
                MouseScrollDelta::PixelDelta(pixels) => pixels.y / PIXELS_PER_STEP,
            }),
            _ => return,
        }
        self.request_redraw();
    }
}

/// A file in the current directory, whatever the name has in it.
fn unused_path(name: &str) -> PathBuf {
    let words = name.split(|it: char| !it.is_alphanumeric() && it != '_');
    let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let stem: String =
        if stem.is_empty() { "view".into() } else { stem.chars().take(50).collect() };
    let mut paths = (1..u32::MAX).map(|number| PathBuf::from(format!("{stem}-{number}.png")));
    paths.find(|path| !path.exists()).unwrap_or_default()
}

impl ApplicationHandler<Wake> for App {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        if self.canvas.is_none() {
            let result = self.open(event_loop);
            self.exit_on_error(event_loop, result);
            self.request_redraw();
        }
    }

    fn user_event(&mut self, event_loop: &ActiveEventLoop, wake: Wake) {
        match wake {
            Wake::News => self.request_redraw(),
            Wake::Show(address) => {
                let result = self.switch_to(address);
                self.exit_on_error(event_loop, result);
            }
            Wake::Quit => event_loop.exit(),
        }
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match event {
            _ if event_loop.exiting() => {}
            WindowEvent::CloseRequested | WindowEvent::Destroyed => event_loop.exit(),
            WindowEvent::Resized(_) => self.request_redraw(),
            WindowEvent::RedrawRequested => {
                let result = self.redraw(event_loop);
                self.exit_on_error(event_loop, result);
            }
            // A stray pointer must not change a script's picture.
            _ if self.script.is_some() => {}
            event => self.input(event_loop, event),
        }
    }

    fn about_to_wait(&mut self, event_loop: &ActiveEventLoop) {
        let due = self.canvas.as_ref().and_then(|canvas| self.title.send(&canvas.window.window));
        event_loop.set_control_flow(due.map_or(ControlFlow::Wait, ControlFlow::WaitUntil));
    }

    /// The window must go while the connection to the display is still open.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        self.renderer = None;
        self.canvas = None;
    }
}
