"""MuJoCo's renderer, with pictures that stay on the GPU.

    from cuda_gl_interop.mujoco import Renderer

    with Renderer(model, 128, 128) as renderer:
        colors = torch.from_dlpack(renderer.render_batch(datas, "wrist")["color"])

This module needs the package `mujoco`, which the rest of `cuda_gl_interop` does not.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable
from typing import Any, Literal, get_args

import mujoco
import numpy as np

from . import Interop, Picture, Projection, Tensor, UsageError
from ._mujoco_gl import ObjectLookup, resolve

__all__ = ["Part", "Renderer"]

Part = Literal["color", "depth", "segmentation"]

# Depth comes with the smallest colour image, since a render target always has one.
_FORMATS: dict[Part, str] = {"color": "rgba8", "depth": "r8", "segmentation": "rg32i"}
_CHANNELS: dict[Part, tuple[int, ...]] = {"color": (3,), "depth": (), "segmentation": (2,)}


class _Layers:
    """One part's pictures, with a layer for each state."""

    def __init__(self, interop: Interop, part: Part, size: tuple[int, int], count: int) -> None:
        self.target = interop.create_render_target(
            *size, _FORMATS[part], layers=count, depth=part == "depth"
        )
        self.framebuffers = [self.target.framebuffer(layer) for layer in range(count)]


class Renderer(mujoco.Renderer):  # type: ignore[misc]
    """A `mujoco.Renderer` whose `render` gives a `Tensor` on the GPU, and that renders batches.

    The constructor, `update_scene`, the modes and the errors are MuJoCo's own. Colour and
    segmentation are the same as its, and depth is within 0.1%.
    """

    # MuJoCo draws each picture where and how it always does, in its own multisampled framebuffer.
    # Drawing straight into a layer or a tile would change the pixels at edges.

    def __init__(
        self,
        model: mujoco.MjModel,
        height: int = 240,
        width: int = 320,
        max_geom: int = 10000,
        font_scale: mujoco.mjtFontScale = mujoco.mjtFontScale.mjFONTSCALE_150,
    ) -> None:
        # `close` needs these, and runs even if a constructor fails.
        self._layers: dict[tuple[Part, bool], _Layers] = {}
        self._lookup: ObjectLookup | None = None
        self._interop: Interop | None = None
        super().__init__(model, height, width, max_geom, font_scale)
        self._interop = Interop()
        self._size = (width, height)

    def render(self, *, out: Any = None, stream: object = None) -> Any:
        """The scene as a new `Tensor`, top row first, or in `out`.

        Colour is H×W×3 of uint8, depth H×W of float32 in metres, and segmentation H×W×2 of int32:
        each pixel's object id and type, or -1 twice. `out` is a tensor on the GPU or a NumPy array.
        Depth that goes into integers on the GPU is rounded, where MuJoCo would truncate it.
        """
        interop = self._enter()
        part: Part = "color"
        if self._depth_rendering:
            part = "depth"
        elif self._segmentation_rendering:
            part = "segmentation"
        shape = (self.height, self.width, *_CHANNELS[part])
        if out is not None and tuple(out.shape) != shape:
            raise UsageError(f"Expected `out.shape == {shape}` for {part}, not {tuple(out.shape)}.")

        layers = {part: self._layers_for(interop, part, 1)}
        self._draw(interop, layers, 0)
        picture = self._picture(part, layers[part])
        if out is None:
            return picture.read(stream=stream)
        if isinstance(out, np.ndarray):
            np.copyto(out, np.asarray(picture.read(stream=stream)), casting="unsafe")
        else:
            # MuJoCo casts a colour's bytes, where `read` would give floats from 0 to 1.
            is_cast = part == "color" and "float" in str(out.dtype)
            picture.read(out=out, scale=255 if is_cast else 1, stream=stream)
        return out

    def render_batch(
        self,
        datas: Collection[mujoco.MjData],
        camera: int | str | mujoco.MjvCamera = -1,
        scene_option: mujoco.MjvOption | None = None,
        *,
        parts: Part | Iterable[Part] = ("color",),
        stream: object = None,
    ) -> dict[Part, Tensor]:
        """Renders each state, and gives `{part: N×H×W…}` for one hand-over to CUDA.

        Each picture is what `update_scene` and `render` give in that part's mode. The renderer's
        own mode is neither used nor changed, and `scene` is left at the last state.
        """
        interop = self._enter()
        chosen = [parts] if isinstance(parts, str) else list(parts)
        if not chosen or any(part not in _FORMATS for part in chosen):
            raise UsageError(f"`parts` is {chosen}; give one or more of {get_args(Part)}")
        if len(datas) == 0:
            raise UsageError("`datas` is empty; give at least one state")

        layers = {part: self._layers_for(interop, part, len(datas)) for part in chosen}
        for index, data in enumerate(datas):
            self.update_scene(data, camera, scene_option)
            self._draw(interop, layers, index)
        pictures = [
            self._picture(part, each).using(layout="nhw" if part == "depth" else "nhwc")
            for part, each in layers.items()
        ]
        return dict(zip(layers, interop.read(*pictures, stream=stream), strict=True))

    def close(self) -> None:
        """Frees the renderer. Tensors that it gave stay valid."""
        # This can run while the interpreter ends, when the module's names are gone.
        if self._interop is not None and hasattr(self._gl_context, "as_current"):
            with self._gl_context.as_current():
                self._drop_gl_objects()
        elif self._interop is not None:
            self._gl_context.make_current()  # An older MuJoCo cannot put the last context back.
            self._drop_gl_objects()
        super().close()

    def _drop_gl_objects(self) -> None:
        self._layers.clear()
        self._lookup = None
        self._interop = None

    def _enter(self) -> Interop:
        if self._interop is None:
            raise RuntimeError("render cannot be called after close.")
        self._gl_context.make_current()
        return self._interop

    def _layers_for(self, interop: Interop, part: Part, count: int) -> _Layers:
        """Each part keeps room for one picture, and for a batch of the latest size."""
        key = (part, count > 1)
        if key in self._layers and len(self._layers[key].framebuffers) != count:
            self._layers.pop(key).target.close()
        if key not in self._layers:
            self._layers[key] = _Layers(interop, part, self._size, count)
        return self._layers[key]

    def _draw(self, interop: Interop, layers: dict[Part, _Layers], index: int) -> None:
        drawn = self._mjr_context.offFBO
        if "color" in layers:
            mujoco.mjr_render(self._rect, self.scene, self._mjr_context)
            resolve(drawn, layers["color"].framebuffers[index], self._size)
        if "depth" in layers or "segmentation" in layers:
            self._draw_ids()
        if "depth" in layers:
            resolve(drawn, layers["depth"].framebuffers[index], self._size, is_depth=True)
        if "segmentation" in layers:
            if self._lookup is None:
                self._lookup = ObjectLookup(interop, self._size)
            self._lookup.draw(drawn, layers["segmentation"].framebuffers[index], self._objects())

    def _draw_ids(self) -> None:
        """MuJoCo takes depth from this pass too, which has no skybox and no multisampling."""
        flags = self.scene.flags
        before = flags.copy()
        flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = True
        flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = True
        try:
            mujoco.mjr_render(self._rect, self.scene, self._mjr_context)
        finally:
            flags[:] = before

    @functools.cached_property
    def _geoms(self) -> Any:
        """Views of the scene's geoms. MuJoCo takes long to list all `max_geom` of them."""
        return self.scene.geoms

    def _objects(self) -> bytes:
        """The object id and type for each colour of `_draw_ids`. Black is the background."""
        count = self.scene.ngeom
        objects = [(-1, -1)] * (count + 1)
        for geom in self._geoms[:count]:
            if (segment := geom.segid) != -1:
                objects[segment + 1] = (geom.objid, geom.objtype)
        return bytes(np.array(objects, np.int32))

    def _picture(self, part: Part, layers: _Layers) -> Picture:
        if part == "depth":
            return layers.target.depth.using(projection=self._projection())
        return layers.target.color.using(channels=_CHANNELS[part][0])

    def _projection(self) -> Projection:
        clip, extent = self.model.vis.map, self.model.stat.extent
        near = np.float32(clip.znear * extent)
        far = np.float32(clip.zfar * extent)
        if self.scene.camera[0].orthographic:
            return Projection(float(near), float(far), reversed=True, orthographic=True)
        # A distance is `scale / (depth + shift)`. MuJoCo rounds both terms to float32, as GL does,
        # which can move the far plane by more than 0.1%. These are the planes that result.
        scale = float(far * near / (far - near))
        shift = (float((far + near) / (far - near)) - 1) / 2
        return Projection(scale / (1 + shift), scale / shift if shift else np.inf, reversed=True)
