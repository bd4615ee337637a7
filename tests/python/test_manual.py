"""Runs the manual's Python samples and recipes, which `run` copies beside this file. They check their own results."""

import inspect
import re
import sys
from pathlib import Path

import gpuferry
import pytest
from support import framework, run

from examples import recipes

PAGES = {page: Path(__file__).with_name(f"{page}.md").read_text() for page in ("python", "python-tutorial")}
SAMPLES = {
    f"{page}-{number}": sample
    for page, text in PAGES.items()
    for number, sample in enumerate(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
}
RECIPES = dict(inspect.getmembers(recipes, inspect.isfunction))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs_as_a_script_and_leaves_nothing(name, tmp_path):
    sample, launcher = SAMPLES[name], []
    assert "assert " in sample
    if "torch.distributed" in sample:
        framework("torch")
        # As --standalone does, but on loopback whatever the machine's name is.
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    (tmp_path / "sample.py").write_text(sample)
    run(sys.executable, *launcher, tmp_path / "sample.py")
    assert gpuferry.list_exports() == []


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_runs_and_leaves_nothing(name):
    source = inspect.getsource(RECIPES[name])
    assert "assert " in source
    if "import torch" in source:
        framework("torch")
    RECIPES[name]()
    assert gpuferry.list_exports() == []


def test_the_manual_names_all_of_the_package():
    assert len(SAMPLES) >= 6 and RECIPES
    assert [name for name in gpuferry.__all__ if not re.search(rf"`{name}\b", PAGES["python"])] == []
