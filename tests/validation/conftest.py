import os

import pytest

from tests.validation.editor import LAYOUTS, Editor, clone

os.environ["SVT_LOG"] = "1"  # The AV1 encoder would print its settings.


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """The undamaged dataset in each layout. Do not change them."""
    return {layout: Editor(layout, tmp_path_factory.mktemp("original") / "set") for layout in LAYOUTS}


@pytest.fixture
def editor(originals, layout, tmp_path):
    return clone(originals[layout], tmp_path / "set")
