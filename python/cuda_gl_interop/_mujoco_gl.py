"""The GL passes that take MuJoCo's picture into a render target.

Each expects MuJoCo's framebuffer to be bound, and leaves it so. PyOpenGL comes with MuJoCo, which
chooses its platform and so must be imported first.
"""

from __future__ import annotations

from OpenGL import GL
from OpenGL.GL import shaders

from . import Interop

VERTEX = """#version 150 compatibility
void main() { gl_Position = gl_Vertex; }"""

FRAGMENT = """#version 150 compatibility
uniform sampler2D colors;
uniform isamplerBuffer objects;
out ivec4 object;
void main() {
    ivec3 bytes = ivec3(round(255.0 * texelFetch(colors, ivec2(gl_FragCoord.xy), 0).rgb));
    object = texelFetch(objects, bytes.r | bytes.g << 8 | bytes.b << 16);
}"""


def resolve(drawn: int, target: int, size: tuple[int, int], is_depth: bool = False) -> None:
    """Resolves colour or depth with the blit that `mjr_readPixels` uses."""
    mask = GL.GL_DEPTH_BUFFER_BIT if is_depth else GL.GL_COLOR_BUFFER_BIT
    GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target)
    try:
        GL.glBlitFramebuffer(0, 0, *size, 0, 0, *size, mask, GL.GL_NEAREST)
    finally:
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, drawn)


class ObjectLookup:
    """Turns the colours that number a scene's geoms into pairs of object id and type.

    Its program and its table last as long as the GL context.
    """

    def __init__(self, interop: Interop, size: tuple[int, int]) -> None:
        self._size = size
        self._colors = interop.create_render_target(*size, depth=False)
        self._table = GL.glGenBuffers(1)
        self._table_texture = GL.glGenTextures(1)
        self._program = shaders.compileProgram(
            shaders.compileShader(VERTEX, GL.GL_VERTEX_SHADER),
            shaders.compileShader(FRAGMENT, GL.GL_FRAGMENT_SHADER),
            validate=False,  # Both samplers are still on one unit.
        )
        GL.glUseProgram(self._program)
        GL.glUniform1i(GL.glGetUniformLocation(self._program, "objects"), 1)
        GL.glUseProgram(0)

    def draw(self, drawn: int, target: int, objects: bytes) -> None:
        """`objects` has two int32 for each colour."""
        resolve(drawn, self._colors.framebuffer(), self._size)
        GL.glBindBuffer(GL.GL_TEXTURE_BUFFER, self._table)
        GL.glBufferData(GL.GL_TEXTURE_BUFFER, len(objects), objects, GL.GL_STREAM_DRAW)
        GL.glActiveTexture(GL.GL_TEXTURE1)
        GL.glBindTexture(GL.GL_TEXTURE_BUFFER, self._table_texture)
        GL.glTexBuffer(GL.GL_TEXTURE_BUFFER, GL.GL_RG32I, self._table)
        GL.glActiveTexture(GL.GL_TEXTURE0)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._colors.texture())
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target)
        GL.glUseProgram(self._program)
        try:
            GL.glViewport(0, 0, *self._size)
            GL.glRecti(-1, -1, 1, 1)
        finally:
            GL.glUseProgram(0)
            GL.glBindTexture(GL.GL_TEXTURE_2D, 0)
            GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, drawn)
