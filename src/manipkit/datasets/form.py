"""The form of a dataset whose features are not manipkit's own, because it was made like another or was edited.

A *source* is one of the columns or cameras that manipkit records, under manipkit's name for it.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pydantic


class Source(pydantic.BaseModel, defer_build=True):
    """Where the values of one of a dataset's features come from."""

    name: str
    """The name of the column or the camera, as manipkit records it."""
    dimensions: list[int] | None = None
    """For each of the feature's values, its place in the source. With None, they are all in place."""
    scale: list[float] | None = None
    """A factor on each of the feature's values."""
    offset: list[float] | None = None
    """What is then added to each."""

    def to_feature(self, values: np.ndarray) -> np.ndarray:
        """Turn the source's (rows, width) values into the feature's."""
        if self.dimensions is not None:
            values = values[:, self.dimensions]
        if self.scale is not None:
            values = values * self.scale
        if self.offset is not None:
            values = values + self.offset
        return values

    def from_feature(self, values: np.ndarray) -> np.ndarray:
        """Undo `to_feature` for a feature that has all of the source's values."""
        values = (values - np.array(self.offset or 0.0)) / np.array(self.scale or 1.0)
        return values if self.dimensions is None else values[:, np.argsort(self.dimensions)]

    def scaled(self, factors: np.ndarray) -> Self:
        """Give the source of this feature after its values were multiplied by (width,) factors."""
        scale = (factors * np.array(self.scale or 1.0)).tolist()
        offset = None if self.offset is None else (factors * self.offset).tolist()
        return self.model_copy(update={"scale": scale, "offset": offset})


class Form(pydantic.BaseModel, defer_build=True):
    """The features that a recording writes in place of its own."""

    robot_type: str | None
    features: dict[str, dict[str, Any]]
    """The entry of each feature in `meta/info.json`, in order."""
    sources: dict[str, Source]
    """The source of each feature."""
    decoding_delays: dict[str, int] = {}
    """The `Encoding.decoding_delay` of some videos. LeRobot's merge joins only videos that agree in it."""

    def reshape(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turn an episode's numeric columns into this form's."""
        reshaped = from_sources(self.sources, columns)
        return {name: values.astype(self.features[name]["dtype"]) for name, values in reshaped.items()}


def from_sources(sources: Mapping[str, Source], columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give the values of each feature whose source is one of these columns."""
    return {name: source.to_feature(columns[source.name]) for name, source in sources.items() if source.name in columns}
