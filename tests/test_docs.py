"""The code in the documentation runs."""

import doctest
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import kentroid

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Blocks fenced as ```py contain signatures and are not executed.
CODE_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def _isolate_side_effects(tmp_path, monkeypatch):
    """Use a temporary working directory, a headless plot backend and fixed display options."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    with pd.option_context("display.width", 80, "display.precision", 6):
        yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda path: path.name,
)
def test_documentation_page_runs(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(CODE_BLOCK_PATTERN.finditer(text))
    assert len(blocks) == text.count("```python"), "a block is indented or left open"
    for block in blocks:
        # The padding makes a traceback show the page's own line numbers.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_script_runs(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_doctests():
    names = [module.name for module in pkgutil.walk_packages(kentroid.__path__, "kentroid.")]
    # The public classes name the package as their module, so doctest finds them there.
    results = [doctest.testmod(import_module(name)) for name in ["kentroid", *names]]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0
