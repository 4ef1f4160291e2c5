"""Every Python snippet of the manual runs, and the reference lists every public name."""

import re
from pathlib import Path

import matplotlib
import pytest

import skiw

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for pattern in ("*.md", "docs/*.md", "docs/methods/*.md")
    for page in sorted(ROOT.glob(pattern))
    if SNIPPET.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "snippets"}
    for snippet in SNIPPET.findall(page.read_text(encoding="utf-8")):
        exec(compile(snippet, str(page), "exec"), namespace)


def test_the_reference_lists_every_public_name():
    listed = set((ROOT / "docs/api.md").read_text(encoding="utf-8").split())
    public = set()
    for name in skiw.__all__:
        public |= set(getattr(getattr(skiw, name), "__all__", [name]))
    assert public - listed == set()
