"""The examples of the docs run, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks import pages
from benchmarks.sections import SECTIONS
from bethe_opt.comparison.config import sweeps_of
from tests.commands.test_commands import PROGRAM

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/"): path
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    if path.name not in ("CHANGELOG.md", "CONTRIBUTING.md")
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {"__name__": __name__})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_command_examples(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^(?:uv run )?bethe-opt (.*)", "".join(blocks(page, "sh")), re.M)
    assert commands
    for command in commands:
        assert cli(*shlex.split(command, comments=True)).status == 0, command


def test_the_sweep_file(tmp_path):
    (path := tmp_path / "sweep.toml").write_text(blocks("guides/comparing.md", "toml")[0])
    assert [sweep.mode for sweep in sweeps_of({}, path)] == ["certify", "energy"]


def test_the_table_of_theorems_names_real_code_and_tests():
    text = PAGES["reference/architecture.md"].read_text("utf-8")
    rows = re.findall(r"\| `(\S+)::(\w+)` \| `(\S+)::(\w+)` \|", text)
    assert len(rows) > 20
    for source, name, tests, test in rows:
        assert re.search(rf"(def|class) {name}\b", (ROOT / "bethe_opt" / source).read_text("utf-8"))
        assert f"def {test}(" in (ROOT / "tests" / tests).read_text("utf-8")


def test_links_and_references_to_pages():
    for path in PAGES.values():
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")
        ):
            linked = path.parent / target if target else path
            assert linked.exists(), (path.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (path.name, anchor)
    for source in [*ROOT.glob("bethe_opt*/**/*.py"), *ROOT.glob("backends/**/*.py")]:
        named = re.findall(r"docs/([\w/-]+\.md)", source.read_text("utf-8"))
        assert set(named) <= set(PAGES), source


def test_each_benchmark_has_one_block_and_replaces_only_that(tmp_path):
    texts = [path.read_text("utf-8") for path in PAGES.values()]
    names = [block["name"] for text in texts for block in pages.BLOCK.finditer(text)]
    assert sorted(names) == sorted(SECTIONS)
    (page := tmp_path / "page.md").write_text(whole := PAGES["reference/benchmarks.md"].read_text())
    pages.write(tmp_path, "atlas", "| A | B |\n| --- | --- |\n| \\1 | 2 |")
    assert pages.table(tmp_path, "atlas") == [{"A": "\\1", "B": "2"}]
    assert pages.BLOCK.sub("", page.read_text()) == pages.BLOCK.sub("", whole)


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\((\w+/[\w-]+\.md)\)", PAGES["index.md"].read_text("utf-8"))
    assert set(listed) == {page for page in PAGES if "/" in page}


@pytest.mark.skipif(not shutil.which("uv"), reason="it installs a package with uv")
def test_the_example_backend_as_a_separate_package(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "icm_backend.py").write_text(blocks("guides/writing-a-backend.md", "python")[0])
    (source / "pyproject.toml").write_text(blocks("guides/writing-a-backend.md", "toml")[0])
    subprocess.run(
        ["uv", "pip", "install", "--no-deps", "--target", tmp_path / "site", source], check=True
    )

    def run(command):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        arguments = [*PROGRAM, *command.split()]
        return subprocess.run(
            arguments, env=environment, cwd=tmp_path, capture_output=True, text=True
        ).stdout

    assert "icm  (installed)" in run("backends")
    assert "mesh (icm:restarts=2)" in run("solve complete:n=6 --backend icm:restarts=2")
    assert re.search(
        r"icm +feasible +- +-\d", run("compare complete:n=6 --mode energy --backend icm --eps 1")
    )
