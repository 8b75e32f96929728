"""Every example in the README, the manual and the notebooks runs, and so does the demo."""

import json
import re
from pathlib import Path

import jax
import pytest

from jaxreg.__main__ import main

ROOT = Path(__file__).parent.parent


def examples(file):
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".md":
        return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "code"]


FILES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]


@pytest.mark.parametrize("file", sorted(filter(examples, FILES)), ids=lambda file: file.name)
def test_examples_run_without_warnings(file, request, tmp_path, monkeypatch):
    if file.name == "prostate.ipynb":  # which would otherwise download its data
        monkeypatch.setenv("JAXREG_TEST_DATA", str(request.getfixturevalue("test_data").resolve()))
    monkeypatch.chdir(tmp_path)
    scope, x64 = {"__name__": "example"}, jax.enable_x64.value
    try:
        for code in examples(file):
            exec(compile(code, file.name, "exec"), scope)
    finally:
        jax.config.update("jax_enable_x64", x64)
    assert "jaxreg" in scope


def test_demo(capsys):
    main()
    printed = capsys.readouterr().out
    assert re.search(r"ridge .*\nlasso .*\nelastic net ", printed)
    assert "keeps: bmi, bp, hdl, ltg" in printed
