"""The GL passes that take MuJoCo's pictures into render targets.

Each expects MuJoCo's framebuffer to be bound, and leaves it so. PyOpenGL comes with MuJoCo, which
chooses its platform and so must be imported first.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

import numpy as np
from OpenGL import GL, platform
from OpenGL.GL import shaders

from . import RenderTarget

VERTEX = """#version 150 compatibility
void main() { gl_Position = gl_Vertex; }"""

FRAGMENT = """#version 150 compatibility
uniform sampler2DArray colors;
uniform isamplerBuffer objects;
uniform int layer;
uniform ivec2 start_and_length;
out ivec4 object;
void main() {
    vec3 color = texelFetch(colors, ivec3(gl_FragCoord.xy, layer), 0).rgb;
    ivec3 bytes = ivec3(round(255.0 * color));
    int index = bytes.r | bytes.g << 8 | bytes.b << 16;
    // Where two geoms meet, resolving can blend their colours into one that no geom has.
    bool is_known = index < start_and_length.y;
    object = is_known ? texelFetch(objects, start_and_length.x + index) : ivec4(-1);
}"""


def _unchecked(name: bytes) -> Callable[..., None]:
    """A GL function of integers. PyOpenGL's own checks take a tenth of a small picture's time."""
    return ctypes.CFUNCTYPE(None)(platform.PLATFORM.getExtensionProcedure(name))


class Layers:
    """A render target that takes one of MuJoCo's pictures in each layer."""

    def __init__(
        self, target: RenderTarget, count: int, drawn: int, is_depth: bool = False
    ) -> None:
        self.target = target
        self.framebuffers = [target.framebuffer(layer) for layer in range(count)]
        self._drawn = drawn
        self._bind = _unchecked(b"glBindFramebuffer")
        self._blit = _unchecked(b"glBlitFramebuffer")
        self._slot = int(GL.GL_DRAW_FRAMEBUFFER)
        corners = (0, 0, target.color.width, target.color.height)
        mask = GL.GL_DEPTH_BUFFER_BIT if is_depth else GL.GL_COLOR_BUFFER_BIT
        self._blit_arguments = (*corners, *corners, int(mask), int(GL.GL_NEAREST))

        # If GL refuses this blit, that is an error here, and not an empty picture later.
        GL.glBindFramebuffer(self._slot, self.framebuffers[0])
        try:
            GL.glBlitFramebuffer(*self._blit_arguments)
        finally:
            self._bind(self._slot, drawn)

    def resolve(self, layer: int) -> None:
        """Takes what MuJoCo has drawn, with the blit that `mjr_readPixels` uses."""
        self._bind(self._slot, self.framebuffers[layer])
        self._blit(*self._blit_arguments)
        self._bind(self._slot, self._drawn)


class ObjectLookup:
    """Turns the colours that number a scene's geoms into pairs of object id and type.

    Its program and its table last as long as the GL context.
    """

    def __init__(self, drawn: int) -> None:
        self._drawn = drawn
        self._table = GL.glGenBuffers(1)
        self._table_texture = GL.glGenTextures(1)
        self._program = shaders.compileProgram(
            shaders.compileShader(VERTEX, GL.GL_VERTEX_SHADER),
            shaders.compileShader(FRAGMENT, GL.GL_FRAGMENT_SHADER),
            validate=False,  # Both samplers are still on one unit.
        )
        self._layer = GL.glGetUniformLocation(self._program, "layer")
        self._start_and_length = GL.glGetUniformLocation(self._program, "start_and_length")
        GL.glUseProgram(self._program)
        GL.glUniform1i(GL.glGetUniformLocation(self._program, "objects"), 1)
        GL.glUseProgram(0)

    def draw(
        self, colors: RenderTarget, target: RenderTarget, tables: Sequence[Sequence[int]]
    ) -> None:
        """`colors` is an array. Each layer has a table, with two numbers for each colour."""
        table = np.concatenate([np.array(it, np.int32) for it in tables])
        GL.glBindBuffer(GL.GL_TEXTURE_BUFFER, self._table)
        GL.glBufferData(GL.GL_TEXTURE_BUFFER, table.nbytes, bytes(table), GL.GL_STREAM_DRAW)
        GL.glActiveTexture(GL.GL_TEXTURE1)
        GL.glBindTexture(GL.GL_TEXTURE_BUFFER, self._table_texture)
        GL.glTexBuffer(GL.GL_TEXTURE_BUFFER, GL.GL_RG32I, self._table)
        GL.glActiveTexture(GL.GL_TEXTURE0)
        GL.glBindTexture(GL.GL_TEXTURE_2D_ARRAY, colors.texture())
        GL.glUseProgram(self._program)
        try:
            GL.glViewport(0, 0, target.color.width, target.color.height)
            start = 0
            for layer, each in enumerate(tables):
                GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target.framebuffer(layer))
                GL.glUniform1i(self._layer, layer)
                GL.glUniform2i(self._start_and_length, start, len(each) // 2)
                GL.glRecti(-1, -1, 1, 1)
                start += len(each) // 2
        finally:
            GL.glUseProgram(0)
            GL.glBindTexture(GL.GL_TEXTURE_2D_ARRAY, 0)
            GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, self._drawn)
