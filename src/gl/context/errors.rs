//! Reading GL's error flag without taking the application's own error from it, and the one piece of
//! state that only an error reveals.
#![allow(unsafe_code)]

use glow::{HasContext, NativeQuery};

use crate::gl::{Binding, Gl, Undo};
use crate::{Error, Result};

impl Gl<'_> {
    /// Empties the error flag for a call that may fail. Dropping the result raises the error again.
    pub(crate) fn set_error_aside(self) -> Undo<impl FnMut()> {
        // GL may keep a flag for each of its eight errors.
        let mut pending = [glow::NO_ERROR; 8];
        for code in &mut pending {
            // SAFETY: the context is current.
            *code = unsafe { self.get_error() };
            if *code == glow::NO_ERROR {
                break;
            }
        }
        Undo::new(move || pending.into_iter().for_each(|code| self.raise(code)))
    }

    /// The error of our own calls since [`set_error_aside`](Self::set_error_aside).
    pub(in crate::gl) fn take_error(self) -> u32 {
        // SAFETY: the context is current.
        unsafe { self.get_error() }
    }

    /// For a call that GL may refuse, which is no error of the application's.
    pub(in crate::gl) fn without_debug_output(self) -> Option<Undo<impl FnMut()>> {
        // SAFETY: the context has debug output, and no pointer is involved.
        unsafe {
            (self.supports_debug() && self.is_enabled(glow::DEBUG_OUTPUT)).then(|| {
                self.disable(glow::DEBUG_OUTPUT);
                Undo::new(move || self.enable(glow::DEBUG_OUTPUT))
            })
        }
    }

    /// GL cannot be told to set its flag, so this makes a harmless mistake of the same kind.
    fn raise(self, code: u32) {
        // SAFETY: GL refuses each of these calls, and so does nothing.
        unsafe {
            match code {
                glow::NO_ERROR | glow::CONTEXT_LOST => {}
                glow::INVALID_ENUM => _ = self.is_enabled(glow::NONE),
                glow::INVALID_VALUE => (self.raw().glGenBuffers)(-1, &mut 0),
                glow::INVALID_FRAMEBUFFER_OPERATION => {
                    let Ok(empty) = self.create_framebuffer() else { return };
                    let bound = self.bind(Binding::DrawFramebuffer, empty.0.get());
                    self.clear(glow::COLOR_BUFFER_BIT);
                    drop(bound);
                    self.delete_framebuffer(empty);
                }
                // Lack of memory and the stack errors cannot be provoked safely, and come back as this too.
                _ => drop(self.bind(Binding::VertexArray, u32::MAX)),
            }
        }
    }

    /// `None` where it is of no use, or cannot be made because the application's own query is running.
    pub(in crate::gl) fn idle_query(self) -> Option<NativeQuery> {
        let features = self.features();
        let kept = &self.context().idle_query;
        if kept.get().is_some() || !features.conditional_render || !features.reports_errors {
            return kept.get().copied();
        }
        let targets = [
            (glow::ANY_SAMPLES_PASSED, true),
            (glow::SAMPLES_PASSED, !features.is_es),
            (glow::ANY_SAMPLES_PASSED_CONSERVATIVE, features.conservative_queries),
        ];
        // SAFETY: the context has these targets, and each has one current query.
        unsafe {
            for (target, _) in targets.into_iter().filter(|&(_, exists)| exists) {
                let mut running = 0;
                (self.raw().glGetQueryiv)(target, glow::CURRENT_QUERY, &mut running);
                if running != 0 {
                    return None;
                }
            }
            let query = self.create_query().ok()?;
            self.begin_query(glow::ANY_SAMPLES_PASSED, query);
            self.end_query(glow::ANY_SAMPLES_PASSED);
            Some(*kept.get_or_init(|| query))
        }
    }

    /// For before a blit, clear or draw, which conditional rendering would drop in silence. It cannot
    /// be asked about or suspended, but beginning it a second time is an error.
    pub(in crate::gl) fn check_unconditional(self) -> Result<()> {
        let raw = self.raw();
        let calls = if self.features().is_es {
            raw.glBeginConditionalRenderNV.zip(raw.glEndConditionalRenderNV)
        } else {
            raw.glBeginConditionalRender.zip(raw.glEndConditionalRender)
        };
        let is_detectable = self.features().conditional_render && self.features().reports_errors;
        let Some((begin, end)) = calls.filter(|_| is_detectable) else { return Ok(()) };
        let Some(query) = self.idle_query() else {
            let problem = "an occlusion query has been running since before the first call in this \
                context, and hides whether conditional rendering would drop this call's blit; call \
                glEndQuery first";
            return Err(Error::Unsupported(problem.into()));
        };
        let _pending = self.set_error_aside();
        // SAFETY: there is a query only if the context has these calls.
        unsafe {
            begin(query.0.get(), glow::QUERY_NO_WAIT);
            if self.take_error() == glow::NO_ERROR {
                end();
                return Ok(());
            }
        }
        let problem = "conditional rendering is on, and could drop this call's blit; call glEndConditionalRender first";
        Err(Error::Unsupported(problem.into()))
    }
}
