//! A winit window with a glutin context.

use std::num::NonZeroU32;

use glutin::config::ConfigTemplateBuilder;
use glutin::context::{ContextAttributesBuilder, PossiblyCurrentContext};
use glutin::display::{Display, GetGlDisplay};
use glutin::prelude::*;
use glutin::surface::{Surface, SwapInterval, WindowSurface};
use glutin_winit::{DisplayBuilder, GlWindow as _};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::raw_window_handle::HasWindowHandle;
use winit::window::{Window, WindowId};

use super::Result;

pub struct GlWindow {
    context: PossiblyCurrentContext,
    surface: Surface<WindowSurface>,
    pub display: Display,
    pub window: std::sync::Arc<Window>,
}

impl GlWindow {
    fn open(event_loop: &ActiveEventLoop, size: (u32, u32)) -> Result<Self> {
        let attributes = Window::default_attributes()
            .with_title("cuda-gl-interop")
            .with_inner_size(PhysicalSize::<u32>::from(size));
        let builder = DisplayBuilder::new().with_window_attributes(Some(attributes));
        let built = builder.build(event_loop, ConfigTemplateBuilder::new(), |configs| {
            configs.min_by_key(GlConfig::num_samples).expect("glutin offers at least one")
        });
        let (window, config) = built.map_err(|error| error.to_string())?;
        let (window, display) = (window.ok_or("no window")?, config.display());
        let attributes =
            ContextAttributesBuilder::new().build(Some(window.window_handle()?.as_raw()));
        let surface = unsafe {
            display.create_window_surface(
                &config,
                &window.build_surface_attributes(Default::default())?,
            )
        }?;
        let context =
            unsafe { display.create_context(&config, &attributes) }?.make_current(&surface)?;
        let _not_everywhere =
            surface.set_swap_interval(&context, SwapInterval::Wait(NonZeroU32::MIN));
        Ok(Self { context, surface, display, window: window.into() })
    }

    /// Never 0, even when minimised.
    pub fn size(&self) -> (u32, u32) {
        let size = self.window.inner_size();
        (size.width.max(1), size.height.max(1))
    }

    pub fn request_size(&self, width: u32, height: u32) {
        let _maybe_at_once = self.window.request_inner_size(PhysicalSize::new(width, height));
    }
}

pub trait App {
    fn input(&mut self, _event: &WindowEvent) {}

    /// Draws a frame, and returns whether to go on.
    fn draw(&mut self, window: &GlWindow) -> Result<bool>;
}

struct Runner<A, F> {
    size: (u32, u32),
    start: Option<F>,
    /// The application first, so that it is dropped while its context is current.
    running: Option<(A, GlWindow)>,
    result: Result,
}

impl<A: App, F: FnOnce(&GlWindow) -> Result<A>> ApplicationHandler for Runner<A, F> {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let Some(start) = self.start.take() else { return };
        match GlWindow::open(event_loop, self.size).and_then(|window| Ok((start(&window)?, window)))
        {
            Ok(running) => self.running.insert(running).1.window.request_redraw(),
            Err(error) => {
                self.result = Err(error);
                event_loop.exit();
            }
        }
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some((app, window)) = &mut self.running else { return };
        let goes_on = match event {
            WindowEvent::CloseRequested => Ok(false),
            WindowEvent::RedrawRequested => {
                window.window.resize_surface(&window.surface, &window.context);
                app.draw(window).and_then(|goes_on| {
                    Ok(window.surface.swap_buffers(&window.context).map(|()| goes_on)?)
                })
            }
            event => {
                app.input(&event);
                Ok(true)
            }
        };
        if !matches!(goes_on, Ok(true)) {
            (self.result, self.running) = (goes_on.map(drop), None);
            event_loop.exit();
        }
    }
}

/// Opens a window, calls `start` with its context current, and runs the application to its end.
pub fn run<A: App>(size: (u32, u32), start: impl FnOnce(&GlWindow) -> Result<A>) -> Result {
    let mut runner = Runner { size, start: Some(start), running: None, result: Ok(()) };
    EventLoop::new()
        .and_then(|event_loop| event_loop.run_app(&mut runner))
        .map_err(|error| error.to_string())?;
    runner.result
}
