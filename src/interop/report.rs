//! Everything that bears on interop on this machine, for a person or a bug report.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::fmt;
use std::rc::Rc;
use std::time::Instant;

use super::Interop;
use super::builder::explained;
use crate::cuda::context::bind;
use crate::diagnose::facts::{cuda_version, environment};
use crate::diagnose::{CudaDevice, GlDevice};
use crate::gl::GlContext;
use crate::storage::Route;
use crate::{Cause, Diagnosis, Error, Result};

/// The driver, the devices, a real round trip on each route, and a verdict.
///
/// This is what `cuda-gl-doctor` prints. Making one never fails, whatever the machine lacks. It
/// prints as text, and with the `serde` feature it is `Serialize`.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Report {
    /// The newest CUDA version that the driver supports, such as "13.0".
    pub cuda_version: Option<String>,
    /// The devices that CUDA shows.
    pub cuda_devices: Vec<CudaDevice>,
    /// The GL contexts that were tried.
    pub contexts: Vec<ContextReport>,
    /// The environment variables that choose a GPU or a GL driver, as `NAME=value`.
    pub environment: Vec<String>,
    /// Why interop does not work, or `None` if it does on some context. Host copies do not count.
    pub problem: Option<Diagnosis>,
}

/// One GL context in a [`Report`].
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ContextReport {
    /// What it runs on.
    pub gl: GlDevice,
    /// The ordinal of the CUDA device with the same UUID.
    pub cuda_device: Option<usize>,
    /// Each route, fastest first.
    pub routes: Vec<RouteReport>,
}

/// One route in a [`ContextReport`].
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RouteReport {
    /// The route.
    pub route: Route,
    /// Microseconds for CUDA to write 1 MiB, GL to read and change it, and CUDA to read it back.
    pub round_trip_us: Option<u64>,
    /// Why it failed.
    pub problem: Option<Diagnosis>,
}

impl Report {
    /// Examines the current GL context.
    ///
    /// # Safety
    /// As for [`Interop::new`].
    pub unsafe fn for_current_context(mut loader: impl FnMut(&CStr) -> *const c_void) -> Self {
        // SAFETY: the same contract.
        Self::new([unsafe { GlContext::attach(&mut loader) }.and_then(|context| examine(&context))])
    }

    /// Examines a headless context on each EGL device. No GL context is current afterwards.
    #[cfg(feature = "headless")]
    pub fn headless() -> Self {
        let mut report = match crate::HeadlessContext::on_each_device(crate::ContextKind::Core) {
            Ok(contexts) => Self::new(contexts.map(|context| examine(context?.context()))),
            Err(error) => Self::new([Err(error)]),
        };
        if report.contexts.is_empty() && !report.cuda_devices.is_empty() {
            let unmatched =
                crate::cuda_context(0).and_then(|cuda| crate::HeadlessContext::new(&cuda));
            report.problem = unmatched.err().map(as_diagnosis).or(report.problem);
        }
        report
    }

    /// Whether CUDA and GL can share memory without host copies.
    pub fn works(&self) -> bool {
        self.problem.is_none()
    }

    fn new(examined: impl IntoIterator<Item = Result<ContextReport>>) -> Self {
        let devices = CudaDevice::all().map_err(|error| explained(error, None));
        let mut contexts = Vec::new();
        let mut failure = None;
        for context in examined {
            match context {
                Ok(context) => contexts.push(context),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let routes = contexts.iter().flat_map(|context| &context.routes);
        let mapped = routes.filter(|tried| tried.route == Route::Mapped);
        // `None`, a route that works, sorts first.
        let best = mapped.map(|tried| &tried.problem).min_by_key(|problem| problem.is_some());
        let problem = match (&devices, best) {
            (Err(error), _) => Some(as_diagnosis(error.clone())),
            (Ok(_), Some(problem)) => problem.clone(),
            (Ok(_), None) => Some(as_diagnosis(failure.unwrap_or(Error::NoGlContext))),
        };
        Self {
            cuda_version: cuda_version(),
            cuda_devices: devices.unwrap_or_default(),
            contexts,
            environment: environment(),
            problem,
        }
    }
}

fn as_diagnosis(error: Error) -> Diagnosis {
    match (Error::cause(&error), error) {
        (_, Error::Unavailable(diagnosis)) => *diagnosis,
        (_, Error::NoDriver { detail }) => Diagnosis::new(Cause::NoDriver, vec![detail]),
        (cause, error) => Diagnosis::new(cause.unwrap_or(Cause::Unknown), vec![error.to_string()]),
    }
}

fn examine(context: &Rc<GlContext>) -> Result<ContextReport> {
    let gl = GlDevice::of(context.current()?);
    let devices = CudaDevice::all().unwrap_or_default();
    let twin = devices.iter().find(|device| Some(device.uuid) == gl.uuid);
    let routes = Route::FASTEST_FIRST.map(|route| {
        let interop = Interop::builder().route(route).build_in(context.clone());
        let tried = interop.and_then(|interop| round_trip(&interop));
        let round_trip_us = tried.as_ref().ok().copied();
        RouteReport { route, round_trip_us, problem: tried.err().map(as_diagnosis) }
    });
    Ok(ContextReport { gl, cuda_device: twin.map(|device| device.ordinal), routes: routes.into() })
}

/// The best of a few, in microseconds.
fn round_trip(interop: &Interop) -> Result<u64> {
    const WORDS: usize = 1 << 18;
    let _bound = bind(interop.cuda())?;
    // SAFETY: the `Interop` keeps the stream, and so does the buffer's storage.
    let stream = unsafe { interop.idle_stream().lend() };
    let mut shared = interop.create_shared_buffer::<u32>(WORDS)?;
    let mut best = u64::MAX;
    for round in 1..=5 {
        let mut words = vec![round; WORDS];
        let start = Instant::now();
        stream.memcpy_htod(&words, &mut shared.for_cuda(&stream)?)?;
        let in_gl = shared.for_gl()?;
        let gl_saw_it = in_gl.read()? == words;
        words[WORDS - 1] = !round;
        in_gl.write(WORDS - 1, &[!round])?;
        if !gl_saw_it || stream.clone_dtoh(&shared.for_cuda(&stream)?)? != words {
            return Err(Error::Unsupported("the round trip returned wrong data".into()));
        }
        best = best.min(start.elapsed().as_micros() as u64);
    }
    Ok(best)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cuda-gl-interop {} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS)?;
        match &self.cuda_version {
            Some(version) => writeln!(f, "NVIDIA driver: supports CUDA {version}")?,
            None => writeln!(f, "NVIDIA driver: none")?,
        }
        self.cuda_devices.iter().try_for_each(|device| writeln!(f, "{device}"))?;
        self.environment.iter().try_for_each(|variable| writeln!(f, "{variable}"))?;
        for context in &self.contexts {
            writeln!(f, "\n{}", context.gl)?;
            match context.cuda_device {
                Some(ordinal) => writeln!(f, "  the same GPU as CUDA device {ordinal}")?,
                None => writeln!(f, "  matches no CUDA device")?,
            }
            for RouteReport { route, round_trip_us, problem } in &context.routes {
                let time = round_trip_us.unwrap_or(0);
                let outcome = match problem {
                    None => format!("works: 1 MiB there and back in {time} µs"),
                    Some(Diagnosis { cause: Cause::Unknown, call: None, evidence, .. }) => {
                        format!("fails: {}", evidence.join("; "))
                    }
                    Some(problem) => format!("fails: {}", problem.cause),
                };
                writeln!(f, "  {route:<9}  {outcome}")?;
            }
        }
        match &self.problem {
            None => write!(f, "\nVerdict: interop works."),
            Some(problem) => write!(f, "\nVerdict: interop does not work: {problem}"),
        }
    }
}
