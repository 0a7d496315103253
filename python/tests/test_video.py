"""Video frames, against FFmpeg's own conversion."""

import shutil
import subprocess

import cuda_gl_interop as cgl
import numpy as np
import pytest

WIDTH, HEIGHT = 48, 32
PIXEL_FORMATS = {"nv12": "nv12", "p010": "p010le", "i420": "yuv420p", "i444": "yuv444p"}
NV12 = cgl.Video("nv12", "bt709")

ffmpeg = pytest.mark.program("ffmpeg")
each_video = pytest.mark.parametrize(
    "video",
    [
        NV12,
        cgl.Video("nv12", "bt601", range="full", siting="center"),
        cgl.Video("p010", "bt2020"),
        cgl.Video("i420", "bt601"),
        cgl.Video("i444", "bt709", range="full"),
    ],
    ids=repr,
)


def picture():
    """Flat patches. At their edges, the choice of a chroma filter would count."""
    colors = [[[255, 0, 0], [0, 255, 0], [30, 60, 250]], [[255] * 3, [0] * 3, [200, 150, 90]]]
    return np.uint8(colors).repeat(16, axis=0).repeat(16, axis=1)


def centres(pixels):
    return pixels[8::16, 8::16].astype(int)


def convert(data, video, to_video):
    side, formats = ("out", ["rgb24"]) if to_video else ("in", [])
    formats = [*formats, PIXEL_FORMATS[video.format], "rgb24"]
    scale = (
        f"scale={side}_color_matrix={video.matrix}:{side}_range={video.range}"
        ":flags=bilinear+accurate_rnd+full_chroma_int+full_chroma_inp"
    )
    if video.format != "i444":
        scale += f":{side}_h_chr_pos={0 if video.siting == 'left' else 128}:{side}_v_chr_pos=128"
    raw = ["-f", "rawvideo", "-pix_fmt"]
    command = [shutil.which("ffmpeg"), "-v", "error", "-s", f"{WIDTH}x{HEIGHT}", *raw, formats[0]]
    command += ["-i", "-", "-vf", scale, *raw, formats[1], "-"]
    output = subprocess.run(command, input=data.tobytes(), capture_output=True, check=True).stdout
    is_wide = to_video and video.format == "p010"
    return np.frombuffer(output, "uint16" if is_wide else "uint8")


def in_gl(texture):
    return np.frombuffer(texture.read(), "uint8").reshape(HEIGHT, WIDTH, 4)[::-1, :, :3]


@ffmpeg
@each_video
def test_a_frame_has_ffmpegs_colours_in_a_texture(gl, interop, video):
    frame, texture = convert(picture(), video, to_video=True), gl.texture((WIDTH, HEIGHT), 4)
    interop.adopt_image(texture).write(frame.reshape(-1, WIDTH), video=video)
    expected = convert(frame, video, to_video=False).reshape(HEIGHT, WIDTH, 3)
    assert np.abs(centres(in_gl(texture)) - centres(expected)).max() <= 2


@ffmpeg
@each_video
def test_a_texture_reads_as_the_frame_that_ffmpeg_makes(gl, interop, video):
    texture = gl.texture((WIDTH, HEIGHT), 3, picture()[::-1].tobytes())
    frame = np.asarray(interop.adopt_image(texture).read(video=video))
    assert frame.shape == ((3, HEIGHT, WIDTH) if video.format == "i444" else (48, WIDTH))
    expected = convert(picture(), video, to_video=True)
    decoded = (convert(it, video, to_video=False) for it in (frame, expected))
    ours, theirs = (centres(it.reshape(HEIGHT, WIDTH, 3)) for it in decoded)
    assert np.abs(ours - theirs).max() <= 2
    step, luma = 256 if video.format == "p010" else 1, slice(WIDTH * HEIGHT)
    assert np.abs(frame.ravel()[luma].astype(int) - expected[luma]).max() <= step


def test_chroma_is_sited_left_by_default(gl, interop):
    texture = gl.texture((4, 2), 4)
    frame = np.uint8([[126] * 4, [126] * 4, [128, 128, 128, 184]])
    interop.adopt_image(texture).write(frame, video=NV12)
    assert list(texture.read()[:16:4]) == [128, 178, 228, 228]


@pytest.mark.parametrize("format", PIXEL_FORMATS)
def test_pitched_frames_and_separate_planes_give_the_same_picture(gl, interop, library, format):
    video, texture = cgl.Video(format, "bt709"), gl.texture((WIDTH, HEIGHT), 4)
    image = interop.adopt_image(texture)
    image.write(picture())
    frame = np.asarray(image.read(video=video)).reshape(-1, WIDTH)
    image.write(library.tensor(frame), video=video)
    expected = in_gl(texture)
    assert np.abs(centres(expected) - centres(picture())).max() <= 2

    def pitched(rows):
        padded = np.pad(rows, ((0, 0), (0, 16)), constant_values=99)
        return library.crop(library.tensor(padded), rows.shape[1])

    luma, chroma = frame[:HEIGHT], frame[HEIGHT:]
    if format in ("i420", "i444"):
        chromas = list(chroma.reshape(2, -1, WIDTH // 2 if format == "i420" else WIDTH))
    else:
        chromas = [chroma]
    for given in (pitched(frame), [pitched(plane) for plane in (luma, *chromas)]):
        texture.write(bytes(4 * WIDTH * HEIGHT))
        image.write(given, video=video)
        assert np.array_equal(in_gl(texture), expected)
    assert np.array_equal(
        image.read(video=video, out=np.zeros_like(frame)).ravel(), np.ravel(image.read(video=video))
    )


def test_what_does_not_fit_a_frame_is_refused(interop):
    image, frame = interop.create_image(4, 2), np.zeros((3, 4), "uint8")
    for tensor, options, cause in [
        (frame[:2], {}, "shape"),
        (frame.astype("float32"), {}, "holds"),
        (frame, {"scale": 2}, "only `level` and `bottom_first`"),
        ([frame[:2]] * 3, {}, "2 planes"),
        ([frame[:2], frame[:2]], {}, "1 rows of 4"),
    ]:
        with pytest.raises(cgl.UsageError, match=cause):
            image.write(tensor, video=NV12, **options)
    with pytest.raises(cgl.UsageError, match="bt709"):
        cgl.Video("nv12", "rec709")
    assert not np.asarray(image.read()).any()
