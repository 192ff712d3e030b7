"""Videos in MP4: H.264 for colour, and lossless HEVC for depth.

Episodes are encoded apart, and joined without being encoded again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from manipkit.datasets.depth import CODES, DepthScale
from manipkit.datasets.stats import BYTE_LEVELS
from manipkit.datasets.yuv import YuvConverter
from manipkit.schema.sizes import Size

# Training reads frames at random, and each read decodes from the keyframe before.
KEYFRAME_INTERVAL = 4
# Measured on Push-T at 512 px: superfast takes twice the time, and rate control a quarter more.
PRESET, QUANTISER = "ultrafast", 22
# In a picture that is one block wide, x265 predicts from a margin that it never filled, and decoders get other values.
_HEVC_BLOCK = 32
_START_CODE = b"\x00\x00\x00\x01"


@dataclass(frozen=True)
class Clip:
    packets: list[tuple[bytes, bool]]
    """One a frame, each with whether it is a keyframe. The first always is."""
    histogram: np.ndarray
    """For each channel, counts of the `levels` that went in."""


@dataclass(frozen=True)
class Encoding:
    size: Size
    fps: int
    depth: DepthScale | None = None

    @property
    def codec(self) -> str:
        return "libx265" if self.depth else "libx264"

    @property
    def keyframe_interval(self) -> int:
        return 1 if self.depth and self.size.width <= _HEVC_BLOCK else KEYFRAME_INTERVAL

    @property
    def levels(self) -> np.ndarray:
        return self.depth.levels() if self.depth else BYTE_LEVELS

    def info(self) -> dict[str, Any]:
        """As LeRobot's `info.json` states it."""
        return {
            "video.codec": "hevc" if self.depth else "h264",
            "video.pix_fmt": "gray12le" if self.depth else "yuv420p",
            "video.channels": 1 if self.depth else 3,
            "video.g": self.keyframe_interval,
            "video.crf": None,
            "video.preset": PRESET,
            "video.fast_decode": 0,
            "video.video_backend": "pyav",
            "video.extra_options": {"x265-params": "lossless=1"} if self.depth else {"qp": QUANTISER},
            **(self.depth.info() if self.depth else {"is_depth_map": False}),
        }

    def configure(self, encoder: Any) -> None:
        encoder.width, encoder.height, encoder.pix_fmt = *self.size, self.info()["video.pix_fmt"]
        encoder.time_base, encoder.framerate = Fraction(1, self.fps), Fraction(self.fps)
        encoder.flags |= av.codec.context.Flags.global_header
        encoder.thread_count = 1  # One thread also makes the bytes the same on any machine.
        own = (
            {"x265-params": "lossless=1:bframes=0:open-gop=0:pools=none:frame-threads=1:info=0:log-level=none"}
            if self.depth
            else {"qp": str(QUANTISER), "x264-params": "stitchable=1"}
        )
        encoder.options = {"preset": PRESET, "g": str(self.keyframe_interval), **own}

    def can_continue(self, path: Path) -> bool:
        """Whether the packets of a video that we wrote fit the headers that this machine's encoder would give it."""
        encoder: Any = av.CodecContext.create(self.codec, "w")
        self.configure(encoder)
        encoder.open()
        with av.open(str(path)) as container:
            stored = container.streams.video[0].codec_context.extradata or b""
        parameter_sets = [unit.rstrip(b"\x00") for unit in encoder.extradata.split(_START_CODE[1:])]
        return all(unit in stored for unit in parameter_sets)

    def encode(self, pictures: Iterable[np.ndarray]) -> Clip:
        encoder: Any = av.CodecContext.create(self.codec, "w")
        self.configure(encoder)
        histogram = np.zeros((1 if self.depth else 3, len(self.levels)), np.int64)
        frames = (
            _depth_frames(pictures, self.depth, histogram)
            if self.depth
            else _colour_frames(pictures, self.size, histogram)
        )
        packets = []
        for number, frame in enumerate(frames):
            frame.pts = number
            packets += encoder.encode(frame)
        packets += encoder.encode(None)
        return Clip([(bytes(packet), packet.is_keyframe) for packet in packets], histogram)


def _colour_frames(pictures: Iterable[np.ndarray], size: Size, histogram: np.ndarray) -> Iterator[av.VideoFrame]:
    converter = YuvConverter(size)
    # The frame is a view of the converter's planes, which x264 copies before `encode` returns.
    frame = av.VideoFrame.from_numpy_buffer(converter.planes, format="yuv420p")
    for rgb in pictures:
        converter.update(rgb)
        yield frame
    histogram += converter.histogram


def _depth_frames(pictures: Iterable[np.ndarray], scale: DepthScale, histogram: np.ndarray) -> Iterator[av.VideoFrame]:
    for depth in pictures:
        codes = scale.codes(depth)
        histogram += np.bincount(codes.ravel(), minlength=CODES)
        yield av.VideoFrame.from_ndarray(codes, format="gray12le")


def read_packets(path: Path) -> Iterator[tuple[bytes, bool]]:
    """Give back the packets of a video that `VideoWriter` wrote, as the encoder made them."""
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            if packet.size:
                yield _with_start_codes(bytes(packet)), packet.is_keyframe


def _with_start_codes(data: bytes) -> bytes:
    """An MP4 puts each unit's length before it, where an encoder puts a start code of the same four bytes."""
    converted = bytearray(data)
    position = 0
    while position < len(data):
        converted[position : position + 4] = _START_CODE
        position += 4 + int.from_bytes(data[position : position + 4])
    return bytes(converted)


class VideoWriter:
    def __init__(self, path: Path, encoding: Encoding) -> None:
        self.frames = 0
        self._tick = Fraction(1, encoding.fps)
        self._container = av.open(str(path), "w", format="mp4", options={"movflags": "faststart"})
        # This encoder is given no frame. It supplies the headers, which equal those of every clip.
        self._stream = self._container.add_stream(encoding.codec, rate=encoding.fps)
        encoding.configure(self._stream.codec_context)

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
