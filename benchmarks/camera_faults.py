"""Plants faults in the videos of a LeRobot v2 dataset, in which each episode has a file for each camera."""

from collections.abc import Callable
from dataclasses import dataclass

import av
import numpy as np

ENCODING = {"g": "2", "crf": "23"}


def videos_of(root):
    """Give each camera's files, in the order of the episodes."""
    return {folder.name: sorted(folder.glob("*.mp4")) for folder in sorted(root.glob("videos/chunk-000/*"))}


def rewrite(path, change):
    """Encode a video again, with the list of RGB images that `change` makes of its own and of its rate."""
    with av.open(str(path)) as video:
        fps = video.streams.video[0].average_rate
        images = change([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)], float(fps))
    path.unlink()  # It may be a hard link.
    with av.open(str(path), "w") as video:
        height, width, _ = images[0].shape
        stream = video.add_stream("libx264", fps, ENCODING, width=width, height=height)
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        video.mux(stream.encode())


def repeat_pictures(root, episodes, share):
    """Let the first camera deliver only this share of its pictures."""

    def slowed(images, _):
        return [images[int(np.ceil(np.floor(frame * share) / share))] for frame in range(len(images))]

    first, *_ = videos_of(root).values()
    for episode in episodes:
        rewrite(first[episode], slowed)


def swap_cameras(root, episodes, _):
    """Give the first two cameras each other's videos."""
    first, second, *_ = videos_of(root).values()
    for episode in episodes:
        spare = first[episode].rename(root / "spare")
        second[episode].rename(first[episode])
        spare.rename(second[episode])


@dataclass(frozen=True)
class CameraFault:
    """One kind of fault. `plant` takes the dataset's folder, the episodes and a strength."""

    description: str
    code: str
    plant: Callable
    cases: tuple
    """Pairs of a strength, and the share of the episodes that have the fault. These are the last ones."""

    def plant_case(self, root, case):
        """Plant one case, and give the episodes that it is in."""
        strength, share = case
        count = len(next(iter(videos_of(root).values())))
        episodes = range(count - max(int(share * count), 1), count)
        self.plant(root, episodes, strength)
        return episodes


CAMERA_FAULTS = [
    CameraFault(
        "A camera repeats its pictures",
        "camera-repeats",
        repeat_pictures,
        ((2 / 3, 1), (1 / 2, 1), (1 / 3, 1), (1 / 6, 1), (1 / 2, 0), (1 / 3, 1 / 3)),
    ),
    CameraFault("Two cameras swap places", "camera-swapped", swap_cameras, ((None, 0), (None, 1 / 3), (None, 1 / 2))),
]
