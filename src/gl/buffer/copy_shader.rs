//! Copies a large buffer with a compute shader.

use super::copy_unshaded;
use crate::gl::context::compute::{Range, Shader};
use crate::gl::{Gl, GlObject};

const SOURCE: &str = "
layout(std430, binding = 0) readonly buffer Source { uvec4 source[]; };
layout(std430, binding = 1) writeonly buffer Target { uvec4 target[]; };
void main() { if (index() < job.x) target[index()] = source[index()]; }";
const UNIT: usize = 16;
/// Below this, GL's own copy is as fast.
const LEAST_BYTES: usize = 1 << 20;

/// Copies the first `bytes` of `source` to the start of `target`, in the fastest way.
pub(crate) fn copy_fast(gl: Gl<'_>, source: &GlObject, target: &GlObject, bytes: usize) {
    let units = bytes / UNIT;
    let ready = || Shader::ready(gl, ("copy", 0), || SOURCE.into(), units, bytes);
    let Some(shader) = (bytes >= LEAST_BYTES).then(ready).flatten() else {
        return super::copy(gl, source, target, 0, bytes);
    };
    let whole = units * UNIT;
    shader.run(
        [source, target].map(|buffer| Range { buffer, offset: 0, bytes: whole }),
        [0; 3],
        None,
    );
    if whole < bytes {
        copy_unshaded(gl, (source, whole), (target, whole), bytes - whole);
    }
}
