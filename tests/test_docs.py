import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
SNIPPETS = {page.name: code for page in PAGES if (code := re.findall(r"```python\n(.*?)```", page.read_text(), re.S))}


@pytest.mark.parametrize("page", SNIPPETS)
def test_the_python_in_the_docs_runs(page, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", "\n".join(SNIPPETS[page])], cwd=tmp_path, capture_output=True, timeout=200
    )
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
