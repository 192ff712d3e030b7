"""Cuts episodes out of anyone's video, so that nothing of the other frames comes along.

A frame is stored as a packet, which is decoded from other packets back to a keyframe. Episodes that need no packet
from outside are copied bit for bit. The others are encoded again, into a video of their own, because a video has one
set of codec parameters and an episode lies in one video.
"""

import contextlib
import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from threading import Event
from typing import Any

import av
import numpy as np

from manipkit.datasets.reader.pictures import open_video
from manipkit.runtime.findings import Fault

# Training reads frames at random, so a keyframe comes as often as in LeRobot's own videos.
_KEYFRAME_INTERVAL = 2
_X265_PARAMS = "bframes=0:open-gop=0:log-level=none"
# The frames have been compressed once already, so the quality is far above LeRobot's own CRF of 30.
_ENCODERS = {
    "h264": ("libx264", {"crf": "10", "preset": "veryfast", "bf": "0", "forced-idr": "1"}),
    "hevc": ("libx265", {"crf": "10", "preset": "veryfast", "x265-params": _X265_PARAMS, "forced-idr": "1"}),
    "av1": ("libsvtav1", {"crf": "10", "preset": "10"}),
    "vp9": ("libvpx-vp9", {"crf": "10", "b": "0", "cpu-used": "4", "auto-alt-ref": "0"}),
    "mpeg4": ("mpeg4", {"qmin": "1", "qmax": "1"}),
}
_LOSSLESS_ENCODER = ("libx265", {"preset": "veryfast", "x265-params": f"{_X265_PARAMS}:lossless=1"})
# In an image that is one block wide, x265 predicts from a margin that it never filled, so only keyframes are sound.
_X265_BLOCK_PX = 64
_COLOUR_PROPERTIES = ("color_range", "color_primaries", "color_trc", "colorspace")
# The types of the NAL units that hold an IDR frame.
_H264_IDR = 5
_HEVC_IDR = (19, 20)


@dataclass(frozen=True)
class Cut:
    """The content of one new video."""

    episodes: list[range]
    """The frames of each episode in the source, in the order in which they are shown."""
    is_copied: bool
    """Whether the packets are copied. Otherwise the frames are decoded, and encoded again."""

    @property
    def frames(self) -> list[int]:
        """The source frame that each new frame shows."""
        return [frame for episode in self.episodes for frame in episode]


class VideoCutter:
    """Knows where one video can be cut, from its packets alone. Whatever is wrong with it is raised as a `Fault`."""

    def __init__(self, root: Path, file: str, fps: float) -> None:
        self._root = root
        self._file = file
        self._fps = fps
        self._rate = Fraction(fps).limit_denominator(10_000)

        timestamps: list[int] = []
        is_entry_point = []
        stated_delay_s = 0.0
        with open_video(root, file) as video:
            self._codec = video.codec
            for packet in _with_content(video.container.demux(video.stream)):
                if not timestamps and packet.dts is not None:
                    stated_delay_s = float((packet.pts - packet.dts) * packet.time_base)
                timestamps.append(packet.pts)
                is_entry_point.append(_is_entry_point(packet, video.codec, video.stream.codec_context.extradata))
            self._times_s = np.sort(timestamps) * float(video.stream.time_base)

        # Packets are stored in the order of decoding, which B-frames make another than that of showing.
        self._frame_of_packet = np.argsort(np.argsort(timestamps))
        packets = np.arange(len(timestamps))
        # Each packet is decoded this many frames ahead of its turn. The new videos keep the source's delay even where
        # they need less, because LeRobot's merge cannot join videos whose delays differ.
        needed_delay = int((packets - self._frame_of_packet).max())
        self._decoding_delay = max(round(stated_delay_s * fps), needed_delay)
        # There is a seam before frame k if the first k packets hold just the first k frames.
        is_seam = np.concatenate([[True], np.maximum.accumulate(self._frame_of_packet) == packets])
        self._can_start = is_seam[:-1] & is_entry_point & (self._frame_of_packet == packets)
        if self._codec in ("h264", "hevc"):
            self._can_stop = is_seam
        else:
            # A packet of AV1 or VP9 may also hold a later frame, hidden until its turn comes.
            self._can_stop = np.append(self._can_start, True)

    def frames_of(self, start_s: float, length: int) -> range:
        """Find the `length` frames of an episode whose window starts at `start_s` seconds."""
        half_frame_s = 0.5 / self._fps
        first = int(np.searchsorted(self._times_s, start_s - half_frame_s))
        found_s = self._times_s[first : first + length]
        expected_s = start_s + np.arange(length) / self._fps
        if len(found_s) < length or (np.abs(found_s - expected_s) >= half_frame_s).any():
            found = f"no {length} evenly spaced frames from {start_s:.7g} s"
            raise Fault("video-window", found, "one for each row", self._file)
        return range(first, first + length)

    def plan(self, episodes: Sequence[range]) -> list[Cut]:
        """Share out episodes among new videos, so that as many as possible are copied.

        Args:
            episodes: The frames of each episode to keep, in the order in which the video shows them.

        Returns:
            The new videos, which hold the episodes in that same order.
        """
        for earlier, later in itertools.pairwise(episodes):
            if later.start < earlier.stop:
                raise Fault("video-window", f"frame {later.start} in two episodes", "it in one", self._file)

        is_copied: dict[range, bool] = {}
        for neighbours in _unbroken_runs(episodes):
            first = min((each.start for each in neighbours if self._can_start[each.start]), default=np.inf)
            last = max((each.stop for each in neighbours if self._can_stop[each.stop]), default=0)
            for episode in neighbours:
                is_copied[episode] = first <= episode.start and episode.stop <= last
        return [Cut(list(group), copied) for copied, group in itertools.groupby(episodes, is_copied.__getitem__)]

    def write(self, cut: Cut, path: Path, *, lossless: bool = False) -> None:
        """Write a new video, whose first frame is at 0 s. If `lossless`, encoding again changes no value."""
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._write(cut, path, lossless)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            found = f"{self._codec} that FFmpeg cannot cut ({error.strerror})"
            raise Fault("file-unreadable", found, "a video that fits in an mp4", self._file) from None

    def _write(self, cut: Cut, path: Path, lossless: bool) -> None:
        with av.open(str(path), "w", format="mp4", options={"movflags": "faststart"}) as output:
            with open_video(self._root, self._file) as video:
                if cut.is_copied:
                    stream = output.add_stream_from_template(video.stream, opaque=True)
                else:
                    stream = self._add_encoder(output, video.stream.codec_context, lossless)
                stream.time_base = 1 / self._rate
                audio = {
                    track.index: output.add_stream_from_template(track, opaque=True)
                    for track in video.container.streams.audio
                }
            if cut.is_copied:
                self._copy_frames(cut, output, stream)
            else:
                self._encode_on_own_thread(cut, output, stream)
            if audio:
                self._copy_audio(cut, output, audio)

    def _copy_frames(self, cut: Cut, output: Any, stream: Any) -> None:
        # Between two seams, the packets have the same numbers as the frames that they hold.
        new_numbers = {number: place for place, number in enumerate(cut.frames)}
        with contextlib.closing(self._packets("video")) as packets:
            for number, packet in enumerate(itertools.islice(packets, cut.episodes[-1].stop)):
                place = new_numbers.get(number)
                if place is None:
                    continue
                packet.stream = stream
                packet.time_base = 1 / self._rate
                packet.pts = new_numbers[int(self._frame_of_packet[number])]
                packet.dts = place
                self._mux_frames(output, [packet])

    def _mux_frames(self, output: Any, packets: list[Any]) -> None:
        for packet in packets:
            packet.dts -= self._decoding_delay
            # Some encoders give no duration, and the loader would then miscount the frame rate.
            packet.duration = 1
            output.mux_one(packet)

    def _copy_audio(self, cut: Cut, output: Any, streams: dict[int, Any]) -> None:
        """Copy the packets of sound that lie wholly within the kept frames."""
        windows = []
        written = 0
        for neighbours in _unbroken_runs(cut.episodes):
            length = neighbours[-1].stop - neighbours[0].start
            start_s = self._times_s[neighbours[0].start]
            windows.append((start_s, start_s + length / self._fps, start_s - written / self._fps))
            written += length

        with contextlib.closing(self._packets("audio")) as packets:
            for packet in packets:
                begins_s = packet.pts * packet.time_base
                ends_s = begins_s + (packet.duration or 0) * packet.time_base
                for start_s, stop_s, shift_s in windows:
                    if start_s <= begins_s and ends_s <= stop_s:
                        packet.pts -= round(shift_s / packet.time_base)
                        packet.dts = packet.pts
                        packet.stream = streams[packet.stream.index]
                        output.mux_one(packet)
                        break

    def _add_encoder(self, output: Any, source: Any, lossless: bool) -> Any:
        name, options = _ENCODERS.get(self._codec, _LOSSLESS_ENCODER)
        if lossless or not _can_encode(name, source.pix_fmt):
            name, options = _LOSSLESS_ENCODER
        os.environ.setdefault("SVT_LOG", "1")  # The AV1 encoder would print its settings.
        keyframe_interval = 1 if name == "libx265" and source.width <= _X265_BLOCK_PX else _KEYFRAME_INTERVAL
        stream = output.add_stream(name, self._rate, {"g": str(keyframe_interval), **options})
        for key in ("width", "height", "pix_fmt", *_COLOUR_PROPERTIES):
            setattr(stream.codec_context, key, getattr(source, key))
        stream.codec_context.time_base = 1 / self._rate
        return stream

    def _encode_on_own_thread(self, cut: Cut, output: Any, stream: Any) -> None:
        """Under root, the AV1 encoder leaves the thread that opened it at real-time priority."""
        abandoned = Event()
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(self._encode_frames, cut, output, stream, abandoned).result()
            finally:
                abandoned.set()

    def _encode_frames(self, cut: Cut, output: Any, stream: Any, abandoned: Event) -> None:
        picture_type = av.video.frame.PictureType
        starts = {episode.start for episode in cut.episodes}
        numbers = cut.frames
        with contextlib.closing(self._decoded(numbers)) as frames:
            for place, frame in enumerate(frames):
                if abandoned.is_set():
                    break
                frame.pts = place
                frame.time_base = 1 / self._rate
                # With a keyframe at the start of each episode, any later cut can copy.
                frame.pict_type = picture_type.I if numbers[place] in starts else picture_type.NONE
                self._mux_frames(output, stream.encode(frame))
        self._mux_frames(output, stream.encode(None))

    # The source is read in generators, so that a failure to write is not taken for a fault of the source.

    def _packets(self, kind: str) -> Generator[Any, None, None]:
        with open_video(self._root, self._file) as video:
            streams = [video.stream] if kind == "video" else list(video.container.streams.audio)
            yield from _with_content(video.container.demux(streams))

    def _decoded(self, frames: list[int]) -> Generator[Any, None, None]:
        with open_video(self._root, self._file) as video:
            yield from video.decoded_at(self._times_s[frames], self._fps)


def _with_content(packets: Iterator[Any]) -> Iterator[Any]:
    return (packet for packet in packets if packet.size and packet.pts is not None)


def _can_encode(encoder: str, pixel_format: str) -> bool:
    if encoder not in av.codecs_available:
        return False
    return any(each.name == pixel_format for each in av.Codec(encoder, "w").video_formats or ())


def _unbroken_runs(episodes: Sequence[range]) -> list[list[range]]:
    """Group the episodes that follow each other with no frame between them."""
    runs: list[list[range]] = []
    for episode in episodes:
        if runs and runs[-1][-1].stop == episode.start:
            runs[-1].append(episode)
        else:
            runs.append([episode])
    return runs


def _is_entry_point(packet: Any, codec: str, header: bytes | None) -> bool:
    """Tell whether a decoder starts afresh at this packet, whatever came before it.

    In H.264 and HEVC that is only an IDR frame. Their other keyframes go on counting from earlier frames.
    """
    if not packet.is_keyframe or codec not in ("h264", "hevc"):
        return packet.is_keyframe
    # The codec's header says how many bytes give the length of each NAL unit, the parts of a packet.
    length_field = 4 if codec == "h264" else 21
    if header is None or len(header) <= length_field or header[0] != 1:
        return False
    prefix = (header[length_field] & 0b11) + 1

    data = memoryview(packet)
    while len(data) > prefix:
        if codec == "h264" and data[prefix] & 0b11111 == _H264_IDR:
            return True
        if codec == "hevc" and (data[prefix] >> 1) & 0b111111 in _HEVC_IDR:
            return True
        data = data[prefix + int.from_bytes(data[:prefix]) :]
    return False
