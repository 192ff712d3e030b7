"""Episodes are cut out of a video by copying where that is possible, and nothing of the other frames comes along."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

from manipkit.datasets.video_cutting import VideoCutter
from tests.helpers import psnr

EPISODE_BOUNDS = (0, 8, 16, 27, 32, 40)
CLOSED_X264 = "scenecut=0:b-adapt=0:bframes=3"
X265 = "log-level=none:scenecut=0:b-adapt=0:bframes=3:keyint=8:min-keyint=8"
# Every source has a keyframe each 8 frames, so only the fourth episode starts between two.
SOURCES = {
    "h264": ("libx264", {"g": "8", "x264-params": "scenecut=0:bframes=0"}),
    "h264 with B-frames": ("libx264", {"g": "8", "x264-params": CLOSED_X264}),
    "h264 in open groups": ("libx264", {"g": "8", "x264-params": f"{CLOSED_X264}:open-gop=1"}),
    "hevc with B-frames": ("libx265", {"x265-params": f"{X265}:open-gop=0"}),
    "hevc in open groups": ("libx265", {"x265-params": X265}),
    "av1": ("libsvtav1", {"g": "8", "preset": "12"}),
    "mpeg4": ("mpeg4", {"g": "8", "sc_threshold": "1000000000"}),
}


def moving_pattern(frame):
    """Each frame differs plainly from its neighbours."""
    y, x = np.mgrid[:64, :64]
    waves = [np.sin((x + 3 * frame) / 7), np.cos((y - 2 * frame) / 9), np.sin((x + y + frame) / 11)]
    return av.VideoFrame.from_ndarray((128 + 90 * np.dstack(waves)).astype(np.uint8), "rgb24")


def write_video(path, frames, codec, options, pixel_format="yuv420p", rate=10):
    def write():
        with av.open(str(path), "w") as video:
            stream = video.add_stream(codec, rate, options, width=frames[0].width, height=frames[0].height)
            stream.codec_context.pix_fmt = pixel_format
            for number, frame in enumerate(frames):
                frame.pts = number
                video.mux(stream.encode(frame))
            video.mux(stream.encode())

    # Under root, the AV1 encoder leaves its caller's thread at real-time priority.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(write).result()


def read_video(path, pixel_format="rgb24"):
    """Return the frames' times and their images, also those that the file hides from players."""
    with av.open(str(path), options={"ignore_editlist": "1"}) as video:
        stored = sum(1 for _ in video.decode(video=0))
    with av.open(str(path)) as video:
        frames = list(video.decode(video=0))
    assert len(frames) == stored
    return [frame.time for frame in frames], [frame.to_ndarray(format=pixel_format) for frame in frames]


def cut_out(folder, kept, fps=10, lossless=False):
    """Yield each cut of the video `in.mp4`, with the file that it was written to."""
    cutter = VideoCutter(folder, "in.mp4", fps)
    bounds = list(itertools.pairwise(EPISODE_BOUNDS))
    episodes = [cutter.frames_of(bounds[each][0] / fps, bounds[each][1] - bounds[each][0]) for each in kept]
    cuts = cutter.plan(episodes)
    assert [episode for cut in cuts for episode in cut.episodes] == episodes
    for number, cut in enumerate(cuts):
        path = folder / f"out-{number}.mp4"
        cutter.write(cut, path, lossless=lossless)
        yield cut, path


@pytest.mark.parametrize(
    ("source", "kept", "copied"),
    [
        *((source, [0, 2, 3, 4], [0, 2, 3, 4]) for source in SOURCES if "open" not in source),
        ("h264", [0, 1, 3, 4], [0, 1, 4]),
        ("h264", [1, 2, 4], [1, 2, 4]),
        ("h264 with B-frames", [1, 2, 4], [1, 4]),
        ("h264 in open groups", [0, 2, 3], []),
        ("hevc with B-frames", [0, 3, 4], [0, 4]),
        ("hevc in open groups", [1, 2, 4], []),
        ("av1", [1, 2, 4], [1, 4]),
        ("mpeg4", [3, 4], [4]),
    ],
    ids=str,
)
def test_the_cuts_hold_the_kept_frames_and_no_others(source, kept, copied, tmp_path):
    write_video(tmp_path / "in.mp4", [moving_pattern(frame) for frame in range(40)], *SOURCES[source])
    _, originals = read_video(tmp_path / "in.mp4")
    were_copied = []
    for cut, path in cut_out(tmp_path, kept):
        times, images = read_video(path)
        np.testing.assert_allclose(times, np.arange(len(cut.frames)) / 10)
        for frame, image in zip(cut.frames, images, strict=True):
            if cut.is_copied:
                np.testing.assert_array_equal(image, originals[frame])
            else:
                assert psnr(image, originals[frame]) > 38
        if cut.is_copied:
            were_copied += [EPISODE_BOUNDS.index(episode.start) for episode in cut.episodes]
        else:
            # What was encoded again once never needs to be again.
            again = VideoCutter(tmp_path, path.name, 10)
            last = range(len(cut.frames) - len(cut.episodes[-1]), len(cut.frames))
            assert again.plan([last])[0].is_copied
    assert were_copied == copied


@pytest.mark.parametrize("width", [16, 32, 64, 66, 130])
def test_depth_is_encoded_again_without_loss(width, tmp_path):
    codes = np.random.default_rng(0).integers(0, 40, (40, 32, width)).cumsum(axis=2).astype(np.uint16)
    frames = [av.VideoFrame.from_ndarray(each, "gray12le") for each in codes]
    write_video(tmp_path / "in.mp4", frames, "libx265", {"x265-params": f"{X265}:lossless=1:ctu=16"}, "gray12le")
    _, originals = read_video(tmp_path / "in.mp4", "gray12le")
    ((cut, path),) = cut_out(tmp_path, [3, 4], lossless=True)
    assert not cut.is_copied
    np.testing.assert_array_equal(read_video(path, "gray12le")[1], originals[27:])


def test_a_fractional_rate_is_kept(tmp_path):
    rate = Fraction(30000, 1001)
    write_video(tmp_path / "in.mp4", [moving_pattern(frame) for frame in range(40)], *SOURCES["h264"], rate=rate)
    for cut, path in cut_out(tmp_path, [0, 3], fps=float(rate)):
        np.testing.assert_allclose(read_video(path)[0], np.arange(len(cut.frames)) / float(rate))
        with av.open(str(path)) as video:
            assert video.streams.video[0].average_rate == rate


def test_the_sound_of_the_kept_episodes_stays_in_step(tmp_path):
    # Only the second episode is silent, and it is the one that is kept.
    time_s = np.arange(4 * 48000) / 48000
    sound = np.sin(2000 * time_s) * ((time_s < 0.75) | (time_s > 1.65)) * 0.5
    with av.open(str(tmp_path / "in.mp4"), "w") as video:
        images = video.add_stream("libx264", 10, SOURCES["h264"][1], width=64, height=64)
        audio = video.add_stream("aac", 48000, layout="mono")
        for number in range(40):
            frame = moving_pattern(number)
            frame.pts = number
            video.mux(images.encode(frame))
        samples = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "fltp", "mono")
        samples.sample_rate = 48000
        samples.pts = 0
        video.mux([*images.encode(), *audio.encode(samples), *audio.encode()])

    ((_, path),) = cut_out(tmp_path, [1, 4])
    with av.open(str(path)) as video:
        loudness = {frame.time: np.abs(frame.to_ndarray()).max() for frame in video.decode(audio=0)}
    assert max(level for time, level in loudness.items() if time < 0.77) < 0.01
    assert min(level for time, level in loudness.items() if time > 0.85) > 0.3
    assert 1.5 < max(loudness) < 1.6
