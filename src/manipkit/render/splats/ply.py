"""Reads the header of a PLY file, and the rows of one of its elements.

The header is read alone, so that a file can be refused before anything is allocated for it. Binary rows are mapped
and not copied, since those of a large scan take gigabytes.
"""

import io
import itertools
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

_MAX_HEADER_BYTES = 1 << 20
_TEXT = "ascii"
_BYTE_ORDERS = {_TEXT: "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
# Many programs write names such as `float32`, which are NumPy's too.
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}


@dataclass
class Element:
    """One of a file's tables, such as its vertices or its faces.

    Attributes:
        count: The number of rows.
        properties: The NumPy type code of each column that holds one number a row, by the column's name.
        has_lists: Whether any column holds a list, so that the rows differ in length.
    """

    count: int
    properties: dict[str, str] = field(default_factory=dict)
    has_lists: bool = False


@dataclass
class Header:
    """What a file declares before its rows.

    Attributes:
        encoding: `ascii`, `binary_little_endian` or `binary_big_endian`.
        elements: The tables by name, in the file's order.
        size: The header's length in bytes.
    """

    encoding: str = ""
    elements: dict[str, Element] = field(default_factory=dict)
    size: int = 0


def read_header(path: Path) -> Header:
    """Read a file's header, and none of its rows.

    Raises:
        ValueError: With the cause, if the file has no valid header.
    """
    with path.open("rb") as file:
        lines = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    if lines.readline().strip() != b"ply":
        raise ValueError("it is not a PLY file, since it has no PLY header")
    header = Header()
    for line in lines:
        if not line.endswith(b"\n"):
            break
        words = line.decode(errors="replace").split()
        if words == ["end_header"] and header.encoding:
            header.size = lines.tell()
            return header
        _parse_header_line(header, words)
    raise ValueError("it is cut short in its header")


def read_rows(path: Path, name: str) -> np.ndarray:
    """Read the element `name` as a structured array.

    Raises:
        EOFError: If the file holds fewer rows than it declares.
        ValueError: With the cause, if the rows cannot be read.
    """
    header = read_header(path)
    element = header.elements[name]
    earlier = list(itertools.takewhile(lambda other: other is not element, header.elements.values()))
    if any(table.has_lists and table.count for table in (*earlier, element)):
        raise ValueError(f"it has a list property in or before its {name} rows")
    row_type = _row_type(header, element)

    rows: np.ndarray
    if header.encoding == _TEXT:
        earlier_lines = sum(table.count for table in earlier)
        rows = _read_text_rows(path, header.size, row_type, earlier_lines, element.count)
    else:
        earlier_bytes = sum(table.count * _row_type(header, table).itemsize for table in earlier)
        body = np.memmap(path, np.uint8, "r")[header.size + earlier_bytes :]
        whole_rows = min(len(body) // row_type.itemsize, element.count)
        rows = np.frombuffer(body, row_type, whole_rows)
    if len(rows) < element.count:
        raise EOFError(f"cut short after {len(rows):,} of its {element.count:,} {name} rows")
    return rows


def _parse_header_line(header: Header, words: list[str]) -> None:
    """Add what one line declares to `header`. A property belongs to the element that was declared last."""
    element = next(reversed(header.elements.values()), None)
    match words:
        case [] | ["comment" | "obj_info", *_]:
            pass
        case ["format", encoding, "1.0"] if encoding in _BYTE_ORDERS:
            header.encoding = encoding
        case ["element", name, count] if count.isdecimal() and name not in header.elements:
            header.elements[name] = Element(int(count))
        case ["property", "list", _, _, _] if element:
            element.has_lists = True
        case ["property", type_name, name] if element and type_name in _TYPES and name not in element.properties:
            element.properties[name] = _TYPES[type_name]
        case _:
            raise ValueError(f"its header has the line {' '.join(words)!r:.80}, which PLY does not allow there")


def _row_type(header: Header, element: Element) -> np.dtype:
    byte_order = _BYTE_ORDERS[header.encoding]
    return np.dtype([(name, byte_order + code) for name, code in element.properties.items()])


def _read_text_rows(path: Path, offset: int, row_type: np.dtype, skipped: int, count: int) -> np.ndarray:
    columns = len(row_type.names or ())
    # NumPy warns of a file with no rows, which the caller refuses.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        file.seek(offset)
        lines = itertools.islice(file, skipped, skipped + count)
        # A file that is cut short mostly ends inside a line, and that line is not a row.
        whole_lines = (line for line in lines if line.endswith(b"\n") or len(line.split()) == columns)
        return np.loadtxt(whole_lines, row_type, comments=None, ndmin=1)
