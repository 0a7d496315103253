"""MuJoCo's renderer, with pictures that stay on the GPU.

    from cuda_gl_interop.mujoco import Renderer

    with Renderer(model, 128, 128) as renderer:
        colors = torch.from_dlpack(renderer.render_batch(datas, "wrist")["color"])

This module needs the package `mujoco`, which the rest of `cuda_gl_interop` does not.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, get_args

import mujoco
import numpy as np

from . import Interop, Picture, Projection, Tensor, UsageError
from ._mujoco_gl import Layers, ObjectLookup

__all__ = ["Part", "Renderer"]

Part = Literal["color", "depth", "segmentation"]

_SEGMENT_AND_OBJECT = operator.attrgetter("segid", "objid", "objtype")
_CHANNELS: dict[Part, tuple[int, ...]] = {"color": (3,), "depth": (), "segmentation": (2,)}


class _Room:
    """One part of `count` states: drawn into `layers`, and read from `picture` or `batch`."""

    def __init__(
        self, interop: Interop, part: Part, size: tuple[int, int], count: int, drawn: int
    ) -> None:
        self.count = count
        if part == "color":
            self.target = interop.create_render_target(*size, layers=count, depth=False)
            self.layers = Layers(self.target, count, drawn)
            self.picture = self.target.color.using(channels=3)
        elif part == "depth":
            # A render target always has colour, so this has the smallest.
            self.target = interop.create_render_target(*size, "r8", layers=count)
            self.layers = Layers(self.target, count, drawn, is_depth=True)
            self.picture = self.target.depth
        else:
            self.target = interop.create_render_target(*size, "rg32i", layers=count, depth=False)
            # The lookup samples an array, which a target of one layer is not.
            colors = interop.create_render_target(*size, layers=max(count, 2), depth=False)
            self.layers = Layers(colors, count, drawn)
            self.picture = self.target.color
        self.batch = self.picture.using(layout="nhw" if part == "depth" else "nhwc")


class Renderer(mujoco.Renderer):  # type: ignore[misc]
    """A `mujoco.Renderer` whose `render` gives a `Tensor` on the GPU, and that renders batches.

    The constructor, `update_scene`, the modes and the errors are MuJoCo's own. Colour and
    segmentation are the same as its, and depth is within 0.1%. It wraps MuJoCo's classic OpenGL
    renderer, and is tested with version 4.2.

    Call it only on the thread that made it. Its tensors are on the GPU of MuJoCo's GL context.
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
        self._rooms: dict[tuple[Part, bool], _Room] = {}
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

        room = self._room(interop, part, 1)
        self._draw({part: room}, [None], lambda _: None)
        picture = self._in_metres(part, room.picture)
        if out is None:
            return picture.read(stream=stream)
        if isinstance(out, np.ndarray):
            np.copyto(out, np.asarray(picture.read(stream=stream)), casting="unsafe")
        else:
            # MuJoCo casts a colour's bytes, where `read` would give floats from 0 to 1.
            is_cast = part == "color" and "float" in str(out.dtype)
            layout: Literal["hw", "hwc"] = "hw" if part == "depth" else "hwc"
            picture.read(out=out, layout=layout, scale=255 if is_cast else 1, stream=stream)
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

        Depth and segmentation share a second pass over the scene. A batch has at most as many
        states as a GL array texture has layers, usually 2,048. One of another size allocates anew.
        """
        interop = self._enter()
        chosen = [parts] if isinstance(parts, str) else list(parts)
        if not chosen or any(part not in _CHANNELS for part in chosen):
            raise UsageError(f"`parts` is {chosen}; give one or more of {get_args(Part)}")
        # A generator often gives one `MjData` again and again, so a list of it would be wrong.
        if not isinstance(datas, Collection):
            raise UsageError(f"`datas` is a {type(datas).__name__}; give a list of `MjData`")
        if len(datas) == 0:
            raise UsageError("`datas` is empty; give at least one state")

        view = self._camera(next(iter(datas)), camera)
        rooms = {part: self._room(interop, part, len(datas)) for part in chosen}
        self._draw(rooms, datas, lambda data: self.update_scene(data, view, scene_option))
        pictures = [self._in_metres(part, room.batch) for part, room in rooms.items()]
        return dict(zip(rooms, interop.read(*pictures, stream=stream), strict=True))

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
        self._rooms.clear()
        self._lookup = None
        self._interop = None

    def _enter(self) -> Interop:
        if self._interop is None:
            raise RuntimeError("render cannot be called after close.")
        self._gl_context.make_current()
        return self._interop

    def _camera(
        self, data: mujoco.MjData, camera: int | str | mujoco.MjvCamera
    ) -> mujoco.MjvCamera:
        """The object that `update_scene` would otherwise make again for each state."""
        if isinstance(camera, mujoco.MjvCamera):
            return camera
        self.update_scene(data, camera)  # It refuses an unknown camera.
        view = mujoco.MjvCamera()
        if camera == -1:
            mujoco.mjv_defaultFreeCamera(self.model, view)
        else:
            view.type = mujoco.mjtCamera.mjCAMERA_FIXED
            view.fixedcamid = self.model.camera(camera).id
        return view

    def _room(self, interop: Interop, part: Part, count: int) -> _Room:
        """Each part keeps room for one picture, and for a batch of the latest size."""
        key = (part, count > 1)
        if key in self._rooms and self._rooms[key].count != count:
            del self._rooms[key]
        if key not in self._rooms:
            self._rooms[key] = _Room(interop, part, self._size, count, self._mjr_context.offFBO)
        return self._rooms[key]

    def _draw(
        self, rooms: dict[Part, _Room], states: Iterable[Any], update: Callable[[Any], None]
    ) -> None:
        """A small picture takes some 50 µs, so the loop does nothing that can be done before it."""
        draw = functools.partial(mujoco.mjr_render, self._rect, self.scene, self._mjr_context)
        color = rooms.get("color")
        objects = rooms.get("segmentation")
        # MuJoCo takes depth from the pass for ids, which has no skybox and no multisampling.
        from_ids = [room.layers for part, room in rooms.items() if part != "color"]
        flags = self.scene.flags
        usual_flags = flags.copy()
        id_flags = flags.copy()
        id_flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = True
        id_flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = True
        tables = []
        try:
            for layer, state in enumerate(states):
                update(state)
                if color:
                    draw()
                    color.layers.resolve(layer)
                if from_ids:
                    flags[:] = id_flags
                    draw()
                    flags[:] = usual_flags
                    for layers in from_ids:
                        layers.resolve(layer)
                if objects:
                    tables.append(self._objects())
        finally:
            flags[:] = usual_flags
        if objects:
            if self._lookup is None:
                self._lookup = ObjectLookup(self._mjr_context.offFBO)
            self._lookup.draw(objects.layers.target, objects.target, tables)

    @functools.cached_property
    def _geoms(self) -> Any:
        """Views of the scene's geoms. MuJoCo takes long to list all `max_geom` of them."""
        return self.scene.geoms

    def _objects(self) -> list[int]:
        """The object id and type for each colour of the pass for ids. Black is the background."""
        count = self.scene.ngeom
        table = [-1] * (2 * count + 2)
        for segment, object_id, object_type in map(_SEGMENT_AND_OBJECT, self._geoms[:count]):
            if segment != -1:
                table[2 * segment + 2] = object_id
                table[2 * segment + 3] = object_type
        return table

    def _in_metres(self, part: Part, picture: Picture) -> Picture:
        return picture.using(projection=self._projection()) if part == "depth" else picture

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
