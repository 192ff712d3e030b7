"""What the pages share. Each is one file, with its style and its images inside it."""

import base64
import io
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from PIL import Image

_MAX_IMAGE_SIZE_PX = (256, 256)


def render_template(package: str, **values: Any) -> str:
    """Fill in a package's `page.html`. All text is escaped, and it can include `head.html` and `style.css`."""
    packages = {"page.html": package, "head.html": "manipkit.reports", "style.css": "manipkit.reports"}
    sources = {name: resources.files(owner).joinpath(name).read_text("utf-8") for name, owner in packages.items()}
    environment = jinja2.Environment(
        loader=jinja2.DictLoader(sources), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html").render(**values)


def jpeg_data_url(image: np.ndarray) -> str:
    """Shrink a (height, width, 3) uint8 image, and encode it for the `src` of an `<img>`."""
    thumbnail = Image.fromarray(image)
    thumbnail.thumbnail(_MAX_IMAGE_SIZE_PX)
    jpeg = io.BytesIO()
    thumbnail.save(jpeg, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
