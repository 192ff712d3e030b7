"""H.264 in MP4. Episodes are encoded apart, and joined without being encoded again."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from manipkit.core.sizes import Size
from manipkit.datasets.yuv import YuvConverter

# Training reads frames at random, and each read decodes from the keyframe before.
KEYFRAME_INTERVAL = 4
# Measured on Push-T at 512 px: superfast takes twice the time, and rate control a quarter more.
PRESET, QUANTISER = "ultrafast", 22
_OPTIONS = {
    "preset": PRESET,
    "qp": str(QUANTISER),
    "g": str(KEYFRAME_INTERVAL),
    "x264-params": "stitchable=1",
}
# The same, as LeRobot's `info.json` states it.
ENCODING = {
    "video.codec": "h264",
    "video.pix_fmt": "yuv420p",
    "video.g": KEYFRAME_INTERVAL,
    "video.crf": None,
    "video.preset": PRESET,
    "video.fast_decode": 0,
    "video.video_backend": "pyav",
    "video.extra_options": {"qp": QUANTISER},
    "is_depth_map": False,
}


@dataclass(frozen=True)
class Clip:
    packets: list[tuple[bytes, bool]]
    """One a frame, each with whether it is a keyframe. The first always is."""
    histogram: np.ndarray
    """(3, 256) counts of the RGB values that went in."""


def encode_clip(frames: Iterable[np.ndarray], size: Size, fps: int) -> Clip:
    encoder = av.CodecContext.create("libx264", "w")
    _configure(encoder, size, fps)
    converter = YuvConverter(size)
    # The frame is a view of the converter's planes, which x264 copies before `encode` returns.
    frame = av.VideoFrame.from_numpy_buffer(converter.planes, format="yuv420p")
    packets = []
    for frame.pts, rgb in enumerate(frames):
        converter.update(rgb)
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    return Clip([(bytes(packet), packet.is_keyframe) for packet in packets], converter.histogram)


class VideoWriter:
    def __init__(self, path: Path, size: Size, fps: int) -> None:
        self.frames = 0
        self._tick = Fraction(1, fps)
        self._container = av.open(str(path), "w", format="mp4", options={"movflags": "faststart"})
        # This encoder is given no frame. It supplies the headers, which equal those of every clip.
        self._stream = self._container.add_stream("libx264", rate=fps)
        _configure(self._stream.codec_context, size, fps)

    def append(self, clip: Clip) -> None:
        for data, is_keyframe in clip.packets:
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = self._stream, self._tick, is_keyframe
            packet.pts, packet.dts, packet.duration = self.frames, self.frames, 1
            self._container.mux_one(packet)
            self.frames += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()


def _configure(encoder: Any, size: Size, fps: int) -> None:
    encoder.width, encoder.height, encoder.pix_fmt = size.width, size.height, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, fps), Fraction(fps)
    encoder.flags |= av.codec.context.Flags.global_header
    # One thread also makes the bytes the same on any machine.
    encoder.thread_count, encoder.options = 1, dict(_OPTIONS)
