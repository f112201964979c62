"""The code in the manual, and the README's example, run as written."""

import re
from pathlib import Path

import pytest

from experiments import galaxies

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_code_runs(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(PAGES[page]), {})
    output = capsys.readouterr().out
    assert output and "nan" not in output


def test_galaxies_prints_the_posterior_and_saves_a_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    galaxies.main()
    assert re.search(r"^ 7  0\.2\d\d", capsys.readouterr().out, re.MULTILINE)
    assert galaxies.FIGURE.read_bytes().startswith(b"\x89PNG")
