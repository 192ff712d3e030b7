"""Cuts episodes out of anyone's video, so that nothing of the other frames comes along.

A frame is stored as a packet, which is decoded from other packets back to a keyframe. Episodes that need no packet
from outside are copied bit for bit. The others are encoded again, into a video of their own, because a video has one
set of codec parameters and an episode lies in one video.
"""

import contextlib
import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from manipkit.datasets.reader.images import open_video
from manipkit.datasets.video import open_encoder
from manipkit.datasets.video_packets import CODECS_WITH_NAL_UNITS, demux, scan_packets
from manipkit.runtime.findings import Fault

# Training reads frames at random, so a keyframe comes as often as in LeRobot's own videos.
_KEYFRAME_INTERVAL = 2
_X265_PARAMS = "bframes=0:open-gop=0:log-level=none"
# These are the encoder and its options for each source codec.
# The frames have been compressed once already, so the quality is far above LeRobot's own CRF of 30.
_ENCODERS = {
    "h264": ("libx264", {"crf": "10", "preset": "veryfast", "bf": "0", "forced-idr": "1"}),
    "hevc": ("libx265", {"crf": "10", "preset": "veryfast", "x265-params": _X265_PARAMS, "forced-idr": "1"}),
    "av1": ("libsvtav1", {"crf": "10", "preset": "10"}),
    "vp9": ("libvpx-vp9", {"crf": "10", "b": "0", "cpu-used": "4", "auto-alt-ref": "0"}),
    "mpeg4": ("mpeg4", {"qmin": "1", "qmax": "1"}),
}
_LOSSLESS_ENCODER = ("libx265", {"preset": "veryfast", "x265-params": f"{_X265_PARAMS}:lossless=1"})
# In an image that is one block wide, x265 predicts from a margin that it never filled, so only keyframes are exact.
_X265_BLOCK_PX = 64
_SEEK_MARGIN_PACKETS = 32
_COPIED_PROPERTIES = ("width", "height", "pix_fmt", "color_range", "color_primaries", "color_trc", "colorspace")


@dataclass(frozen=True)
class Cut:
    """The episodes that one new video holds, and how their frames get there."""

    episodes: list[range]
    """The numbers of each episode's frames in the source, in the order in which they are shown."""
    is_copied: bool
    """Whether the packets are copied. Otherwise the frames are decoded, and encoded again."""

    @property
    def frames(self) -> list[int]:
        """The number in the source of each frame of the new video."""
        return list(itertools.chain.from_iterable(self.episodes))


class _KeptSpan(NamedTuple):
    """An unbroken stretch of the source video that a cut keeps."""

    start_s: float
    stop_s: float
    shift_s: float
    """How much earlier the stretch comes in the new video."""


class VideoCutter:
    """Plans and writes the cuts of one video. Where the video can be cut is found from its packets alone.

    Args:
        root: The dataset's folder.
        file: The video's path, relative to that folder.
        fps: The dataset's frame rate.

    Raises:
        Fault: The video is missing or damaged.
    """

    def __init__(self, root: Path, file: str, fps: float) -> None:
        self._root = root
        self._file = file
        self._fps = fps
        self._rate = Fraction(fps).limit_denominator(10_000)
        self._time_base = 1 / self._rate

        with open_video(root, file) as video:
            self._codec = video.codec
            scan = scan_packets(video)
            self._timestamps = np.array(scan.timestamps)
            self._times_s = np.sort(self._timestamps) * float(video.stream.time_base)

        # Packets are stored in the order of decoding, which with B-frames differs from the order of showing.
        self._frame_of_packet = np.argsort(np.argsort(scan.timestamps))
        packet_numbers = np.arange(len(scan.timestamps))

        # Each packet is decoded this many frames ahead of its turn. The new videos keep the source's delay even where
        # they need less, because LeRobot's merge cannot join videos whose delays differ.
        needed_delay = int((packet_numbers - self._frame_of_packet).max())
        self._decoding_delay = max(round(scan.stated_delay_s * fps), needed_delay)

        # There is a seam before frame k if the first k packets hold just the first k frames.
        latest_frame_so_far = np.maximum.accumulate(self._frame_of_packet)
        is_seam = np.concatenate([[True], latest_frame_so_far == packet_numbers])
        is_shown_in_place = self._frame_of_packet == packet_numbers
        # These say whether a copied range of frames may start at frame k, and whether it may stop before frame k.
        self._can_start = is_seam[:-1] & scan.is_entry_point & is_shown_in_place
        if self._codec in CODECS_WITH_NAL_UNITS:
            self._can_stop = is_seam
        else:
            # A packet of AV1 or VP9 may also hold a later frame, hidden until its turn comes.
            self._can_stop = np.append(self._can_start, True)

    def frames_of(self, start_s: float, length: int) -> range:
        """Find the numbers of an episode's frames in the video.

        Args:
            start_s: The time of the episode's first frame, in seconds.
            length: The number of frames in the episode.

        Raises:
            Fault: The video does not show that many frames from that time on, at the dataset's frame rate.
        """
        half_frame_s = 0.5 / self._fps
        first = int(np.searchsorted(self._times_s, start_s - half_frame_s))
        found_s = self._times_s[first : first + length]
        expected_s = start_s + np.arange(length) / self._fps
        if len(found_s) < length or (np.abs(found_s - expected_s) >= half_frame_s).any():
            found = f"fewer than {length} evenly spaced frames from {start_s:.7g} s"
            raise Fault("video-window", found, "one frame for each row", self._file)
        return range(first, first + length)

    def can_copy(self, frames: range) -> tuple[np.ndarray, np.ndarray]:
        """Mark, in two (frames,) masks, the frames with which a copied part of this range may start, and may end."""
        return self._can_start[frames.start : frames.stop], self._can_stop[frames.start + 1 : frames.stop + 1]

    def plan(self, episodes: Sequence[range]) -> list[Cut]:
        """Share out episodes among new videos, so that as many as possible are copied.

        Args:
            episodes: The frames of each episode to keep, in the order in which the video shows them.

        Returns:
            The new videos, which hold the episodes in that same order.

        Raises:
            Fault: Two episodes overlap.
        """
        for earlier, later in itertools.pairwise(episodes):
            if later.start < earlier.stop:
                found = f"frame {later.start} in two episodes"
                raise Fault("video-window", found, "each frame in only one episode", self._file)

        is_copied: dict[range, bool] = {}
        for run in _unbroken_runs(episodes):
            starts = [episode.start for episode in run if self._can_start[episode.start]]
            stops = [episode.stop for episode in run if self._can_stop[episode.stop]]
            copy_start = min(starts, default=np.inf)
            copy_stop = max(stops, default=0)
            for episode in run:
                is_copied[episode] = copy_start <= episode.start and episode.stop <= copy_stop

        groups = itertools.groupby(episodes, key=lambda episode: is_copied[episode])
        return [Cut(list(group), is_group_copied) for is_group_copied, group in groups]

    def write(self, cut: Cut, path: Path, *, lossless: bool = False, codec: str | None = None) -> None:
        """Write a cut as a new MP4 file, whose first frame is at 0 s. The sound of the kept frames is copied too.

        Args:
            cut: One of the cuts that `plan` returned.
            path: The file to write. Its folder is created if need be.
            lossless: Whether frames that are encoded again must keep their exact values, as depth must.
            codec: The codec for such frames, in place of the source's.

        Raises:
            Fault: The source is damaged, or FFmpeg cannot put its content into an MP4.
            OSError: The new file cannot be written.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._write(cut, path, lossless, codec or self._codec)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            found = f"{self._codec} video that FFmpeg cannot cut ({error.strerror})"
            raise Fault("file-unreadable", found, "a video that fits in an mp4", self._file) from None

    def _write(self, cut: Cut, path: Path, lossless: bool, codec: str) -> None:
        with av.open(str(path), "w", format="mp4", options={"movflags": "faststart"}) as output:
            with open_video(self._root, self._file) as video:
                if cut.is_copied:
                    stream = output.add_stream_from_template(video.stream, opaque=True)
                else:
                    stream = self._add_encoder(output, video.stream.codec_context, lossless, codec)
                stream.time_base = self._time_base
                audio_streams = {
                    track.index: output.add_stream_from_template(track, opaque=True)
                    for track in video.container.streams.audio
                }
            if cut.is_copied:
                self._copy_frames(cut, output, stream)
            else:
                self._encode_frames(cut, output, stream)
            if audio_streams:
                self._copy_audio(cut, output, audio_streams)

    def _copy_frames(self, cut: Cut, output: Any, stream: Any) -> None:
        # Between two seams, the packets have the same numbers as the frames that they hold, though in another order.
        new_number_of = {old_number: new_number for new_number, old_number in enumerate(cut.frames)}
        first = cut.episodes[0].start
        with contextlib.closing(self._video_packets(first)) as packets:
            for packet_number, packet in zip(range(first, cut.episodes[-1].stop), packets, strict=False):
                if packet_number not in new_number_of:
                    continue
                frame_number = int(self._frame_of_packet[packet_number])
                packet.stream = stream
                packet.time_base = self._time_base
                packet.pts = new_number_of[frame_number]
                packet.dts = new_number_of[packet_number]
                self._mux_frames(output, [packet])

    def _mux_frames(self, output: Any, packets: list[Any]) -> None:
        for packet in packets:
            packet.dts -= self._decoding_delay
            # Some encoders give no duration, and the loader would then miscount the frame rate.
            packet.duration = 1
            output.mux_one(packet)

    def _copy_audio(self, cut: Cut, output: Any, streams: dict[int, Any]) -> None:
        """Copy the audio packets that lie wholly within the kept frames. `streams` is keyed by the source's index."""
        spans = self._kept_spans(cut)
        with contextlib.closing(self._audio_packets()) as packets:
            for packet in packets:
                start_s = packet.pts * packet.time_base
                stop_s = start_s + (packet.duration or 0) * packet.time_base
                for span in spans:
                    if span.start_s <= start_s and stop_s <= span.stop_s:
                        packet.pts -= round(span.shift_s / packet.time_base)
                        packet.dts = packet.pts
                        packet.stream = streams[packet.stream.index]
                        output.mux_one(packet)
                        break

    def _kept_spans(self, cut: Cut) -> list[_KeptSpan]:
        spans = []
        frames_written = 0
        for run in _unbroken_runs(cut.episodes):
            frame_count = run[-1].stop - run[0].start
            start_s = self._times_s[run[0].start]
            stop_s = start_s + frame_count / self._fps
            new_start_s = frames_written / self._fps
            spans.append(_KeptSpan(start_s, stop_s, shift_s=start_s - new_start_s))
            frames_written += frame_count
        return spans

    def _add_encoder(self, output: Any, decoder: Any, lossless: bool, codec: str) -> Any:
        """Add a video stream that encodes frames in the format of `decoder`, with this codec if possible."""
        encoder_name, options = _ENCODERS.get(codec, _LOSSLESS_ENCODER)
        if lossless or not _can_encode(encoder_name, decoder.pix_fmt):
            encoder_name, options = _LOSSLESS_ENCODER

        is_one_block_wide = encoder_name == "libx265" and decoder.width <= _X265_BLOCK_PX
        keyframe_interval = 1 if is_one_block_wide else _KEYFRAME_INTERVAL
        stream = output.add_stream(encoder_name, self._rate, {"g": str(keyframe_interval), **options})
        for name in _COPIED_PROPERTIES:
            setattr(stream.codec_context, name, getattr(decoder, name))
        stream.codec_context.time_base = self._time_base
        return stream

    def _encode_frames(self, cut: Cut, output: Any, stream: Any) -> None:
        open_encoder(stream.codec_context)
        frame_types = av.video.frame.PictureType
        episode_starts = {episode.start for episode in cut.episodes}
        old_numbers = cut.frames
        with contextlib.closing(self._decoded_frames(old_numbers)) as frames:
            for new_number, frame in enumerate(frames):
                frame.pts = new_number
                frame.time_base = self._time_base
                # With a keyframe at the start of each episode, any later cut can copy.
                starts_episode = old_numbers[new_number] in episode_starts
                frame.pict_type = frame_types.I if starts_episode else frame_types.NONE
                self._mux_frames(output, stream.encode(frame))
        self._mux_frames(output, stream.encode(None))

    # The source is read in generators, so that a failure to write is not taken for a fault of the source.

    def _video_packets(self, first: int) -> Generator[Any, None, None]:
        """Yield the packets from an entry point on. Without the seek, a cut for each episode would take long."""
        timestamp = int(self._timestamps[first])
        with open_video(self._root, self._file) as video:
            if first:
                # Some containers are indexed by the time of decoding, so the seek aims a little early.
                earlier = int(self._timestamps[max(first - _SEEK_MARGIN_PACKETS, 0)])
                video.container.seek(min(earlier, timestamp), stream=video.stream)
            yield from itertools.dropwhile(lambda packet: packet.pts != timestamp, demux(video, [video.stream]))

    def _audio_packets(self) -> Generator[Any, None, None]:
        with open_video(self._root, self._file) as video:
            yield from demux(video, list(video.container.streams.audio))

    def _decoded_frames(self, numbers: list[int]) -> Generator[Any, None, None]:
        with open_video(self._root, self._file) as video:
            yield from video.decoded_at(self._times_s[numbers], self._fps)


def _can_encode(encoder_name: str, pixel_format: str) -> bool:
    if encoder_name not in av.codecs_available:
        return False
    supported_formats = av.Codec(encoder_name, "w").video_formats or ()
    return any(supported.name == pixel_format for supported in supported_formats)


def _unbroken_runs(episodes: Sequence[range]) -> list[list[range]]:
    """Group the episodes that follow each other with no frame between them."""
    runs: list[list[range]] = []
    for episode in episodes:
        if runs and runs[-1][-1].stop == episode.start:
            runs[-1].append(episode)
        else:
            runs.append([episode])
    return runs
