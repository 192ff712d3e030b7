"""Finds the places where decoding of a video can start, from its packets and without decoding any.

A packet is the compressed data of one frame. In H.264 and HEVC, a packet is made of parts called NAL units.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from manipkit.datasets.reader.images import Video

CODECS_WITH_NAL_UNITS = ("h264", "hevc")

# These are the types of the NAL units that hold an IDR frame, which is a keyframe that also resets the decoder.
_H264_IDR_TYPE = 5
_HEVC_IDR_TYPES = (19, 20)
# In the codec's header, the last two bits of this byte say how many bytes give the length of each NAL unit.
_LENGTH_SIZE_OFFSET = {"h264": 4, "hevc": 21}
_HEADER_VERSION = 1


class PacketScan(NamedTuple):
    """What a video's packets say, in their stored order, which is the order of decoding."""

    timestamps: list[int]
    """When each packet's frame is shown, in units of the stream's time base."""
    is_entry_point: list[bool]
    """Whether a decoder starts afresh at each packet, whatever came before it."""
    stated_delay_s: float
    """How long before it is shown the first packet is decoded, in seconds."""


def scan_packets(video: Video) -> PacketScan:
    """Read every packet of a video that has just been opened."""
    header = video.stream.codec_context.extradata
    timestamps: list[int] = []
    is_entry_point = []
    stated_delay_s = 0.0
    for packet in demux(video, [video.stream]):
        is_first = not timestamps
        if is_first and packet.dts is not None:
            stated_delay_s = float((packet.pts - packet.dts) * packet.time_base)
        timestamps.append(packet.pts)
        is_entry_point.append(_is_entry_point(packet, video.codec, header))
    return PacketScan(timestamps, is_entry_point, stated_delay_s)


def demux(video: Video, streams: list[Any]) -> Iterator[Any]:
    """Yield the PyAV packets of some of a video's streams, without those that are empty or have no timestamp."""
    for packet in video.container.demux(streams):
        if packet.size and packet.pts is not None:
            yield packet


def _is_entry_point(packet: Any, codec: str, header: bytes | None) -> bool:
    if not packet.is_keyframe:
        return False
    if codec not in CODECS_WITH_NAL_UNITS:
        return True
    # In H.264 and HEVC only an IDR frame will do. Their other keyframes go on counting from earlier frames.
    offset = _LENGTH_SIZE_OFFSET[codec]
    if header is None or len(header) <= offset or header[0] != _HEADER_VERSION:
        return False
    length_bytes = (header[offset] & 0b11) + 1
    return _holds_idr_frame(memoryview(packet), codec, length_bytes)


def _holds_idr_frame(data: memoryview, codec: str, length_bytes: int) -> bool:
    """Look through a packet's NAL units, each of which follows its length and starts with a byte that has its type."""
    while len(data) > length_bytes:
        first_byte = data[length_bytes]
        if codec == "h264" and (first_byte & 0b11111) == _H264_IDR_TYPE:
            return True
        if codec == "hevc" and ((first_byte >> 1) & 0b111111) in _HEVC_IDR_TYPES:
            return True
        unit_length = int.from_bytes(data[:length_bytes])
        data = data[length_bytes + unit_length :]
    return False
