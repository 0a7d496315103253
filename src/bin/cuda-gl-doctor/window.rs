//! The report for the GL context of a hidden window.

use std::error::Error;

use cuda_gl_interop::Report;
use glutin::config::ConfigTemplateBuilder;
use glutin::context::ContextAttributesBuilder;
use glutin::display::GetGlDisplay;
use glutin::prelude::*;
use glutin_winit::{DisplayBuilder, GlWindow};
use winit::event_loop::EventLoop;
use winit::raw_window_handle::HasWindowHandle;
use winit::window::Window;

pub fn report() -> Report {
    in_window().unwrap_or_else(|error| {
        // SAFETY: no context is current, so the loader is never called.
        let mut report = unsafe { Report::for_current_context(|_| std::ptr::null()) };
        if let Some(problem) = &mut report.problem {
            problem.evidence.push(format!("no window could be opened: {error}"));
            if !report.cuda_devices.is_empty() {
                problem.advice = "Run this in a desktop session, or leave out --window.".into();
            }
        }
        report
    })
}

fn in_window() -> Result<Report, Box<dyn Error>> {
    let event_loop = EventLoop::new()?;
    let builder = DisplayBuilder::new()
        .with_window_attributes(Some(Window::default_attributes().with_visible(false)));
    let (window, config) =
        builder.build(&event_loop, ConfigTemplateBuilder::new(), |mut configs| {
            configs.next().expect("glutin offers at least one")
        })?;
    let window = window.ok_or("the window was not made")?;
    let display = config.display();
    let attributes = ContextAttributesBuilder::new().build(Some(window.window_handle()?.as_raw()));
    // SAFETY: the window outlives its surface and context, and the context outlives the report's objects.
    unsafe {
        let surface = display.create_window_surface(
            &config,
            &window.build_surface_attributes(Default::default())?,
        )?;
        let _context = display.create_context(&config, &attributes)?.make_current(&surface)?;
        Ok(Report::for_current_context(|name| display.get_proc_address(name)))
    }
}
