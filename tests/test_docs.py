import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard

import datasets4d
from datasets4d.cli.demo.tour import write_sample
from datasets4d.sets.estimates.facts import REPO as ESTIMATES_REPO
from datasets4d.sets.estimates.facts import TRANSPARENT, VIDEO_REPOS
from datasets4d.sets.geo4d.facts import REPO as GEO4D_REPO
from scripts.update_docs import EXTRACT, current
from tests.conftest import ROOT
from tests.samples import CONFIGS, run_python

PAGES = [ROOT / "README.md", ROOT / "dataset_card.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("demo"))
    return folder


def test_generated_parts_are_current():
    stale = [path.name for path, text in current().items() if path.read_text("utf-8") != text]
    assert not stale, "run scripts/update_docs.py"


def test_the_api_reference_has_every_public_name_and_those_that_the_manual_imports():
    reference, manual = (ROOT / "docs/api.md").read_text("utf-8"), (ROOT / "docs/extraction.md").read_text("utf-8")
    imported = ", ".join(re.findall(r"^from datasets4d\S* import (.*)", manual, re.MULTILINE)).split(", ")
    assert {*datasets4d.__all__, *datasets4d.geometry.__all__, *imported} <= {*re.findall(r"### `(\w+)`", reference)}
    assert "`set_epoch(epoch)`" in reference and " at 0x" not in reference


def test_the_extractors_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"Path": Path} | {function.__name__: function for function in EXTRACT}
    for function in EXTRACT:
        results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(function.__doc__, given, "", None, 0))
        assert results.attempted and not results.failed


def test_the_card_is_valid_and_names_the_transparent_cases():
    card = DatasetCard.load(ROOT / "dataset_card.md")
    assert [config["config_name"] for config in card.data.configs] == CONFIGS
    assert card.data.license and card.data.task_categories and card.data.tags
    assert all(f"`{case}`" in card.text for case in TRANSPARENT)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, demo, package, hub, tmp_path, request):
    for repo in (ESTIMATES_REPO, GEO4D_REPO, *VIDEO_REPOS.values()):
        hub.publish(demo, repo)
    start = f"PACKAGE, ESTIMATES = {hub.publish(package)!r}, {str(demo)!r}\n"
    start += "import datasets; datasets.config.USE_PARQUET_EXPORT = False\n"
    old = [code for code in examples(page, "python") if code.startswith("# datasets 3.6")]
    code = "".join(code for code in examples(page, "python") if code not in old)
    (tmp_path / "example.py").write_text(f"{start}{code}print('done')", "utf-8")  # a file, as workers may import it
    assert run_python("example.py", cwd=tmp_path).endswith("done\n")
    for code in old:
        assert run_python("-c", start + code, cwd=ROOT, env=request.getfixturevalue("datasets36"))


@pytest.mark.parametrize("page", ["README.md", "docs/publishing.md", "docs/showing.md"])
def test_the_commands_of_the_manual_run(page, demo, tmp_path):
    (tmp_path / "sample").symlink_to(demo)
    (commands,) = [code for code in examples(ROOT / page, "sh") if code.startswith("datasets4d demo")]
    for line in commands.splitlines():
        command = [sys.executable, "-m", *shlex.split(line, comments=True)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and done.stdout, done.stderr
