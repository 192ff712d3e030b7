"""Reads and writes safetensors files, and translates between the tensor names in files and those in the code."""

import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from manipkit.policies.learned.checkpoint import pickle_error
from manipkit.runtime.errors import UsageError

Tensors = dict[str, Tensor]

# Torch names a tensor by the path of attributes that leads to it, such as `image_encoders.0.scores.weight`. The names
# in files are part of the checkpoint format and never change, so these attributes are stored under other names.
_STORED_NAMES = {
    # The actor.
    "normalizer": "standardiser",
    "image_encoders": "eyes",
    "convolutions": "maps",
    "position_embeddings": "places",
    # The modules that only an unfinished training stores.
    "state_normalizer": "hints",
    "state_predictor": "guesser",
    "gaussian_actor": "explorer",
}
_ATTRIBUTE_NAMES = {stored: attribute for attribute, stored in _STORED_NAMES.items()}

# `torch.save` writes a zip archive, and a bare pickle starts with its protocol number.
_PICKLE_SIGNATURES = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def with_stored_names(state_dict: Mapping[str, Tensor]) -> Tensors:
    """Rename the tensors of a state dict to the names that they have in files."""
    return {_translate(name, _STORED_NAMES): tensor for name, tensor in state_dict.items()}


def with_attribute_names(stored: Mapping[str, Tensor]) -> Tensors:
    """Rename the tensors of a file to the names that `load_state_dict` expects."""
    return {_translate(name, _ATTRIBUTE_NAMES): tensor for name, tensor in stored.items()}


def _translate(name: str, table: Mapping[str, str]) -> str:
    parts = re.split(r"([./])", name)  # The separators are kept as parts of their own.
    return "".join(table.get(part, part) for part in parts)


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write tensors to a safetensors file, under the names that they are given."""
    contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
    path.write_bytes(safetensors.torch.save(contiguous))


def read_tensors(path: Path) -> Tensors:
    """Read a safetensors file onto the CPU.

    Raises:
        UsageError: If the file is a pickle, or is damaged.
    """
    content = path.read_bytes()
    try:
        return safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        if content.startswith(_PICKLE_SIGNATURES):
            raise pickle_error(path) from None
        raise UsageError(f"{path} is cut short or damaged ({error}). Restore it from a copy.") from None
