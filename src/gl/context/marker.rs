//! Tells a context from a later one that was given the same handle.
#![allow(unsafe_code)]

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};

use glow::{HasContext, NativeVertexArray, VERTEX_ATTRIB_ARRAY_DIVISOR};

use crate::gl::Features;
use crate::sys::gl::RawGl;
use crate::{Error, Result};

/// A vertex array, which contexts never share, whose first divisor is a number that no other has.
pub(in crate::gl) struct Marker {
    array: NativeVertexArray,
    value: i32,
}

/// # Safety
/// A context is current, and `array` exists in it or has just been generated.
unsafe fn while_bound(gl: &glow::Context, array: NativeVertexArray, action: impl FnOnce()) {
    // SAFETY: the caller's promise.
    unsafe {
        let before = NonZeroU32::new(gl.get_parameter_i32(glow::VERTEX_ARRAY_BINDING) as u32);
        gl.bind_vertex_array(Some(array));
        action();
        gl.bind_vertex_array(before.map(NativeVertexArray));
    }
}

impl Marker {
    /// # Safety
    /// The context of `gl` is current.
    pub(in crate::gl) unsafe fn new(gl: &glow::Context) -> Result<Self> {
        static MARKERS: AtomicU32 = AtomicU32::new(0);
        // The address keeps apart two copies of this crate in one process.
        let start = ((&raw const MARKERS).addr() as u32).wrapping_mul(0x9e37_79b9) >> 2;
        // The counter orders nothing. The result is far from any divisor that a program would set.
        let value =
            1 << 30 | start.wrapping_add(MARKERS.fetch_add(1, Ordering::Relaxed)) & !(3 << 30);
        // SAFETY: the caller's promise.
        unsafe {
            let array = gl
                .create_vertex_array()
                .map_err(|_| Error::Gl { call: "glGenVertexArrays", code: gl.get_error() })?;
            while_bound(gl, array, || gl.vertex_attrib_divisor(0, value));
            Ok(Self { array, value: value as i32 })
        }
    }

    /// # Safety
    /// Some context of the driver that `gl` and `raw` were loaded from is current.
    pub(in crate::gl) unsafe fn is_here(
        &self,
        gl: &glow::Context,
        raw: &RawGl,
        features: &Features,
    ) -> bool {
        let name = self.array.0.get();
        let mut found = 0;
        // SAFETY: the caller's promise; the name is used only if it exists, and a divisor is one value.
        unsafe {
            if (raw.glIsVertexArray)(name) == 0 {
                return false;
            }
            match raw.glGetVertexArrayIndexediv.filter(|_| features.direct_state_access) {
                Some(query) => query(name, 0, VERTEX_ATTRIB_ARRAY_DIVISOR, &mut found),
                None => while_bound(gl, self.array, || {
                    (raw.glGetVertexAttribiv)(0, VERTEX_ATTRIB_ARRAY_DIVISOR, &mut found)
                }),
            }
        }
        found == self.value
    }

    /// # Safety
    /// Its own context is current.
    pub(in crate::gl) unsafe fn delete(&self, gl: &glow::Context) {
        // SAFETY: the caller's promise.
        unsafe { gl.delete_vertex_array(self.array) };
    }
}
