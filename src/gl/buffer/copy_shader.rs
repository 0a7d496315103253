//! Copies a large buffer with a compute shader.

use super::{copy, copy_unshaded};
use crate::gl::context::compute::{Range, Shader};
use crate::gl::{Gl, GlObject};

const SOURCE: &str = "
layout(std430, binding = 0) readonly buffer Source { uvec4 source[]; };
layout(std430, binding = 1) writeonly buffer Target { uvec4 target[]; };
void main() { if (index() < job.x) target[index()] = source[index()]; }";
const UNIT: usize = 16;
/// Below this, GL's own copy is as fast.
const LEAST_BYTES: usize = 1 << 20;
/// GL promises a shader ranges of this size.
const MOST_BYTES: usize = 128 << 20;

/// Copies the first `bytes` of `source` to the start of `target`, in the fastest way.
pub(crate) fn copy_fast(gl: Gl<'_>, source: &GlObject, target: &GlObject, bytes: usize) {
    if bytes < LEAST_BYTES {
        return copy(gl, source, target, 0, bytes);
    }
    // GL may keep a host copy of an imported target, and only its own copy is known to end that.
    copy(gl, source, target, 0, 1);
    let mut offset = 0;
    while bytes - offset >= LEAST_BYTES {
        // The last byte is left to GL's own copy, which a later `glBufferSubData` does not overtake.
        let units = (bytes - offset - 1).min(MOST_BYTES) / UNIT;
        let ranges = [source, target].map(|buffer| Range { buffer, offset, bytes: units * UNIT });
        let shader = Shader::ready(gl, ("copy", 0), || SOURCE.into(), units, units * UNIT);
        let Some(shader) = shader else { break };
        shader.run(ranges, [0; 3], None);
        offset += units * UNIT;
    }
    copy_unshaded(gl, (source, offset), (target, offset), bytes - offset);
}
