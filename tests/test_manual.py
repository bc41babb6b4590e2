import json
import runpy
import sys

import pytest

import modelsel_sm as ms
from tests import manual
from tests.helpers import noise

EXAMPLES = manual.ROOT / "examples"


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore:.*(distributed|dask|Port).*"
)
@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_the_manual_prints_what_it_shows(page):
    assert manual.rerun(page) == page.read_text(encoding="utf-8")


def test_the_reference_lists_every_public_name():
    reference = (manual.ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert {name for name in ms.__all__ if f"{name}\n" not in reference} == set()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_quick_start(run, tmp_path):
    printed = run("quickstart.py")
    assert all(
        word in printed
        for word in ("Polynomial:", "Trigonometric:", "BestSubset:", "vc_bound")
    )
    assert (tmp_path / "quickstart.png").exists()


def test_the_classifier_examples(run):
    assert "support vectors" in run("choosing_a_classifier.py")
    assert "Lines make 14 labellings, and miss [(0, 1, 0, 1), (1, 0, 1, 0)]" in run(
        "shattering.py"
    )
    assert [line.split()[-2] for line in run("no_free_lunch.py").splitlines()[1:]] == [
        "0.5"
    ] * 5


def test_the_prostate_example_on_a_file_of_that_form(run, tmp_path):
    frame = (
        noise(97, 8).rename(columns={"y": "lpsa"}).assign(train=["T"] * 67 + ["F"] * 30)
    )
    frame.to_csv(tmp_path / "prostate.data", sep="\t")
    assert "on 67 rows" in run("prostate.py", "prostate.data")


def test_the_scripts_that_write_pages(run, tmp_path):
    run("paper_reproduced.py", "--runs", "3", "--out", ".")
    run("choosing_a_criterion.py", "--runs", "3", "--out", "generated")
    assert (tmp_path / "paper.md").read_text(encoding="utf-8").count("![") == 18
    assert "average(dee)" in (tmp_path / "generated/rules.md").read_text(
        encoding="utf-8"
    )


def test_the_notebook_runs():
    cells = json.loads(
        (EXAMPLES / "statistical_learning.ipynb").read_text(encoding="utf-8")
    )["cells"]
    names = {}
    exec(
        "\n".join(
            "".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"
        ),
        names,
    )
    assert names["curves"].best(rule="one_se").complexity == 3
    assert names["subsets"].choices.complexity.tolist()[:2] == [7, 11]  # as in the book
