"""Writes a camera's images as MP4 video: H.264, AV1 or HEVC for colour, and lossless HEVC for depth.

Each episode is encoded by itself, as a `Clip`. A `VideoWriter` then joins clips without encoding them again.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.video.frame import PictureType
from PIL import Image

from manipkit.datasets.depth import CODE_COUNT, DepthScale
from manipkit.datasets.stats import BYTE_LEVELS
from manipkit.datasets.video_packets import CODECS_WITH_NAL_UNITS
from manipkit.schema.sizes import Size

KEYFRAME_INTERVAL = 4
"""Frames from one keyframe to the next. Training reads at random, and each read decodes from the keyframe before."""


class _Encoder(NamedTuple):
    """One of FFmpeg's encoders, and its options."""

    name: str
    preset: str
    quality: dict[str, Any]
    """The options that set the quality, which `info.json` states."""
    tuning: dict[str, str]


# Each works on one thread, and puts out each frame's packet in the order of the frames.
_X265_PARAMS = "bframes=0:open-gop=0:pools=none:frame-threads=1:info=0:log-level=none"
# LeRobot's merge keeps only the first HEVC video's header, so ours must equal that of LeRobot's own preset. None of
# these changes it. The frames' types are forced, which keeps them in order.
_X265_PARAMS_WITH_LEROBOTS_HEADER = (
    "rd=2:me=dia:subme=1:b-adapt=0:rc-lookahead=5:open-gop=0:pools=1:frame-threads=1:info=0:log-level=none"
)
_COLOR_ENCODERS = {
    # Measured on Push-T at 512 px, the `superfast` preset takes twice the time, and rate control takes a quarter more.
    "h264": _Encoder("libx264", "ultrafast", {"qp": 22}, {"x264-params": "stitchable=1"}),
    "av1": _Encoder("libsvtav1", "13", {"crf": 18}, {"svtav1-params": "lp=1:pred-struct=1:rtc=1"}),
    "hevc": _Encoder("libx265", "medium", {"crf": 22}, {"x265-params": _X265_PARAMS_WITH_LEROBOTS_HEADER}),
}
_DEPTH_ENCODER = _Encoder(
    "libx265", "ultrafast", {"x265-params": "lossless=1"}, {"x265-params": f"lossless=1:{_X265_PARAMS}"}
)
_X265_BLOCK_PX = 32

COLOR_CODECS = tuple(_COLOR_ENCODERS)
"""The codecs in which colour can be recorded. The first is the fastest by far."""

# H.264 and HEVC data is a series of NAL units. An encoder puts a start code before each, and an MP4 the unit's length.
_START_CODE = b"\x00\x00\x00\x01"
_SHORT_START_CODE = b"\x00\x00\x01"
_LENGTH_BYTES = 4

Packet = tuple[bytes, bool]
"""The compressed data of one frame, and whether that frame is a keyframe."""


@dataclass(frozen=True)
class Clip:
    """The encoded images of one camera in one episode."""

    packets: list[Packet]
    """One packet for each frame. The first is always a keyframe."""
    histogram: np.ndarray
    """(channels, levels) how many pixels had each of `Encoding.levels` before they were encoded."""


@dataclass(frozen=True)
class Encoding:
    """The settings with which one camera's images are encoded."""

    size: Size
    fps: int
    depth: DepthScale | None = None
    """How a depth camera's metres become codes. None for a colour camera."""
    color_codec: str = "h264"
    decoding_delay: int = 0
    """By how many frames the file says that each frame is decoded before it is shown."""

    @property
    def codec(self) -> str:
        """The name of the video's codec."""
        return "hevc" if self.depth else self.color_codec

    @property
    def encoder(self) -> _Encoder:
        """FFmpeg's encoder for that codec."""
        return _DEPTH_ENCODER if self.depth else _COLOR_ENCODERS[self.color_codec]

    @property
    def pixel_format(self) -> str:
        """FFmpeg's name for the layout of the stored pixels."""
        return "gray12le" if self.depth else "yuv420p"

    @property
    def channels(self) -> int:
        """The number of channels in an image."""
        return 1 if self.depth else 3

    @property
    def keyframe_interval(self) -> int:
        """The number of frames from one keyframe to the next."""
        if self.codec == "hevc" and self.size.width <= _X265_BLOCK_PX:
            # In an image that is one block wide, x265 predicts from a margin that it never filled, so decoders get
            # other values than went in. A keyframe is not predicted from another frame.
            return 1
        return KEYFRAME_INTERVAL

    @property
    def levels(self) -> np.ndarray:
        """(levels,) what each value of a channel stands for: a depth in metres, or an intensity from 0 to 1."""
        return self.depth.levels() if self.depth else BYTE_LEVELS

    def info(self) -> dict[str, Any]:
        """Describe the encoding with the keys that LeRobot's `info.json` uses for a camera."""
        info: dict[str, Any] = {
            "video.codec": self.codec,
            "video.pix_fmt": self.pixel_format,
            "video.channels": self.channels,
            "video.g": self.keyframe_interval,
            "video.crf": None,
            "video.preset": self.encoder.preset,
            "video.fast_decode": 0,
            "video.video_backend": "pyav",
            "video.extra_options": self.encoder.quality,
        }
        if self.depth:
            info.update(self.depth.info())
        else:
            info["is_depth_map"] = False
        return info

    def start(self, encoder: Any) -> None:
        """Apply these settings to a new PyAV codec context, and open it."""
        encoder.width, encoder.height = self.size
        encoder.pix_fmt = self.pixel_format
        encoder.time_base = Fraction(1, self.fps)
        encoder.framerate = Fraction(self.fps)
        encoder.flags |= av.codec.context.Flags.global_header
        encoder.thread_count = 1  # One thread also makes the bytes the same on any machine.

        options = {"preset": self.encoder.preset, "g": self.keyframe_interval}
        options |= self.encoder.quality | self.encoder.tuning
        encoder.options = {key: str(value) for key, value in options.items()}
        open_encoder(encoder)

    def can_continue(self, path: Path) -> bool:
        """Tell whether the packets of a video that manipkit wrote can be joined with clips that are encoded here.

        They can if the video's header holds the same parameter sets as this machine's encoder would give it.
        """
        encoder = self._create_encoder()
        with av.open(str(path)) as container:
            stored_header = container.streams.video[0].codec_context.extradata or b""
        parameter_sets = [unit.rstrip(b"\x00") for unit in encoder.extradata.split(_SHORT_START_CODE)]
        return all(parameter_set in stored_header for parameter_set in parameter_sets)

    def encode(self, images: Iterable[np.ndarray]) -> Clip:
        """Encode the images of one episode.

        Args:
            images: (height, width, 3) uint8 RGB images or, for a depth camera, (height, width) depths in metres.
        """
        encoder = self._create_encoder()
        histogram = np.zeros((self.channels, len(self.levels)), np.int64)
        if self.depth:
            frames = _depth_frames(images, self.depth, histogram)
        else:
            frames = _color_frames(images, self.size, histogram)

        packets = []
        for number, frame in enumerate(frames):
            frame.pts = number
            if self.codec == "hevc" and not self.depth:
                frame.pict_type = PictureType.P if number % self.keyframe_interval else PictureType.I
            packets += encoder.encode(frame)
        packets += encoder.encode(None)  # This flushes the encoder.
        return Clip([(bytes(packet), packet.is_keyframe) for packet in packets], histogram)

    def _create_encoder(self) -> Any:
        encoder = av.CodecContext.create(self.encoder.name, "w")
        self.start(encoder)
        return encoder


def open_encoder(encoder: Any) -> None:
    """Open a PyAV codec context for encoding."""
    if encoder.name != "libsvtav1":
        encoder.open()
        return
    os.environ.setdefault("SVT_LOG", "1")  # It would print its settings.
    # Under root, this encoder leaves the thread that opened it at real-time priority.
    with ThreadPoolExecutor(1) as throwaway_thread:
        throwaway_thread.submit(encoder.open).result()


@dataclass(frozen=True)
class PngEncoding:
    """Encodes a camera's images one by one, for a dataset that keeps them in its rows."""

    size: Size
    levels = BYTE_LEVELS

    def encode(self, images: Iterable[np.ndarray]) -> Clip:
        """Encode an episode's (height, width, 3) uint8 RGB images. Each packet is the content of a PNG file."""
        from manipkit.datasets.png import encode_png  # It loads numba.

        histogram = np.zeros((3, len(self.levels)), np.int64)
        packets = []
        for rgb in images:
            histogram += np.reshape(Image.fromarray(rgb).histogram(), histogram.shape)
            packets.append((encode_png(rgb), True))
        return Clip(packets, histogram)


class VideoWriter:
    """Joins clips of one encoding into an MP4 file, which is complete when the `with` block ends."""

    def __init__(self, path: Path, encoding: Encoding) -> None:
        self._frame_count = 0
        self._decoding_delay = encoding.decoding_delay
        self._time_base = Fraction(1, encoding.fps)
        self._container = av.open(str(path), "w", format="mp4", options={"movflags": "faststart"})
        # This stream's encoder is given no frame. It only supplies the header, which equals that of every clip.
        self._stream = self._container.add_stream(encoding.encoder.name, rate=encoding.fps)
        encoding.start(self._stream.codec_context)

    def append(self, clip: Clip) -> None:
        """Add a clip's frames to the end of the video."""
        for data, is_keyframe in clip.packets:
            packet = av.Packet(data)
            packet.stream = self._stream
            packet.time_base = self._time_base
            packet.is_keyframe = is_keyframe
            packet.pts = self._frame_count
            packet.dts = self._frame_count - self._decoding_delay
            packet.duration = 1
            self._container.mux_one(packet)
            self._frame_count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()


def read_packets(path: Path) -> Iterator[Packet]:
    """Yield the packets of a video that `VideoWriter` wrote, in the form in which the encoder made them."""
    with av.open(str(path)) as container:
        has_nal_units = container.streams.video[0].codec_context.codec.canonical_name in CODECS_WITH_NAL_UNITS
        for packet in container.demux(video=0):
            if packet.size:
                data = bytes(packet)
                yield _restore_start_codes(data) if has_nal_units else data, packet.is_keyframe


def _restore_start_codes(data: bytes) -> bytes:
    """Overwrite the length before each NAL unit with a start code, which takes the same four bytes."""
    converted = bytearray(data)
    position = 0
    while position < len(data):
        unit_start = position + _LENGTH_BYTES
        unit_length = int.from_bytes(data[position:unit_start])
        converted[position:unit_start] = _START_CODE
        position = unit_start + unit_length
    return bytes(converted)


def _color_frames(images: Iterable[np.ndarray], size: Size, histogram: np.ndarray) -> Iterator[av.VideoFrame]:
    """Yield each RGB image as a frame to encode. After the last, add all their pixels to `histogram`."""
    from manipkit.datasets.yuv import YuvConverter  # It loads numba, which copying packets has no need of.

    converter = YuvConverter(size)
    # One frame serves every image. It is a view of the converter's planes, which the encoder copies at once.
    frame = av.VideoFrame.from_numpy_buffer(converter.planes, format="yuv420p")
    for rgb in images:
        converter.update(rgb)
        yield frame
    histogram += converter.histogram


def _depth_frames(images: Iterable[np.ndarray], scale: DepthScale, histogram: np.ndarray) -> Iterator[av.VideoFrame]:
    """Yield each depth image as a frame to encode, and add its codes to `histogram`."""
    for depth in images:
        codes = scale.codes(depth)
        histogram += np.bincount(codes.ravel(), minlength=CODE_COUNT)
        yield av.VideoFrame.from_ndarray(codes, format="gray12le")
