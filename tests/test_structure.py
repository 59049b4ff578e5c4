"""The direction of imports, and that a format or a set is one class and one line in a registry."""

import ast
import doctest
import json
import re
from pathlib import Path

import datasets
import numpy as np
import pytest

import datasets4d
from datasets4d.cli import main
from datasets4d.formats import registry as formats
from datasets4d.formats.base import FrameFormat
from datasets4d.formats.layout import Layout, StoredArray
from datasets4d.kinds.maps import FLOW
from datasets4d.sets import registry as sets
from datasets4d.sets.base import CaseSet
from datasets4d.sets.card import CardText
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.columns import CASE, Column, Preview, array_column, by_name
from tests.samples import CONFIGS, assert_same, first, run_python

SOURCE = Path(datasets4d.__file__).parent
LAYERS = ["runtime", "io", "kinds", "formats", "sets", "hf", "clips", "extract", "evaluation", "viz", "publish", "cli"]
MODULES = {path: ast.parse(path.read_text("utf-8")) for path in SOURCE.glob("*/**/*.py")}
PUBLIC = {name: home for home in (datasets4d, datasets4d.geometry, datasets4d.metrics) for name in home.__all__}


def layer_of(path):
    return path.relative_to(SOURCE).parts[0]


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_from_those_above_it():
    assert {layer_of(path) for path in MODULES} == set(LAYERS)
    for path, tree in MODULES.items():
        allowed = ["geometry", *LAYERS[: LAYERS.index(layer_of(path)) + 1]]
        for name in imported_by(tree):
            package, _, rest = name.partition(".")
            assert package and (package != "datasets4d" or rest.partition(".")[0] in allowed), f"{path} imports {name}"


def test_the_extractor_needs_neither_datasets_nor_torch():
    script = "import sys, datasets4d.cli.extract, datasets4d.extract.batch, datasets4d.extract.pipeline"
    assert run_python("-c", f"{script}; print({{'datasets', 'torch'}} & {{*sys.modules}})") == "set()\n"


@pytest.mark.parametrize(("home", "names"), [("formats", set(formats.FORMATS)), ("sets", set(CONFIGS))])
def test_no_name_is_compared_outside_its_home(home, names):
    for path, tree in MODULES.items():
        comparisons = [node for node in ast.walk(tree) if isinstance(node, ast.Compare)]
        compared = {node.value for own in comparisons for node in ast.walk(own) if isinstance(node, ast.Constant)}
        assert layer_of(path) == home or "demo" in path.parts or not compared & names, path


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_runs(name, sample, package, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = datasets4d.load_dataset(sample, "real", split="test", cases="a_full")
    given = {"datasets": datasets, "datasets4d": datasets4d, "np": np, "ESTIMATES": sample, "PACKAGE": str(package)}
    given |= {"cases": cases, "clip": datasets4d.Clips(cases, 4)[0]}
    public = getattr(PUBLIC[name], name)
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(public.__doc__, given, name, None, 0))
    assert results.attempted and not results.failed
    assert isinstance(public, type) or re.search(r"Args:.*Returns:", public.__doc__, re.DOTALL)


class Flo(FrameFormat):
    """A line of JSON with the shape, and then float32 values."""

    name, suffixes = "flo", (".flo",)

    def describe(self, file):
        header = bytes(file.read(0, 32)).partition(b"\n")[0]
        return Layout({"": StoredArray(json.loads(header), "float32", [len(header) + 1])})

    def read(self, reference, source, frames, out):
        with reference.open(source) as file:
            for frame, place in zip(frames, out):
                file.read_into(reference.offsets[0] + frame * place.nbytes, place.data.cast("B"))


class ToyCatalog(Catalog):
    def stored_rows(self, cases):
        (source,), (case,) = self.sources, cases
        format = formats.format_for_path(path := f"toy/{case}.flo")
        with source.open(path) as file:
            motion = format.reference(source.uri, path, size=file.size, **vars(format.describe(file).arrays[""]))
        return [{"case": case, "motion": motion}]


class Toy(CaseSet):
    name, configs, card = "toy", ("toy",), CardText("Toy cases", {"toy": "Motion"})
    columns = by_name(CASE, array_column("motion", FLOW, "float32", "How it moves"))
    previews = (Preview("preview_motion", "The first step", ("motion",)),)

    def configs_in(self, source):
        return ["toy"] if "toy" in source.children() else []

    def open(self, config, source, options):
        cases = sorted(name.removesuffix(".flo") for name in source.children("toy"))
        return ToyCatalog(config, self.columns, [source], cases, options)


def test_a_toy_format_and_a_toy_set_work_everywhere(tmp_path, hub, monkeypatch, capsys):
    monkeypatch.setitem(formats.FORMATS, "flo", Flo())
    sets.SETS.append(toy := Toy())
    try:
        motion = np.arange(5 * 4 * 6 * 2, dtype="f4").reshape(5, 4, 6, 2)
        (tmp_path / "data/toy").mkdir(parents=True)
        (tmp_path / "data/toy/a.flo").write_bytes(b"[5, 4, 6, 2]\n" + motion.tobytes())
        repo, package = hub.publish(tmp_path / "data"), tmp_path / "package"
        for arguments in (
            ["build", package, repo],
            ["info", package],
            ["check", repo, "--deep"],
            ["show", repo, "toy", "a", "-o", tmp_path / "a.png"],
        ):
            assert main(list(map(str, arguments))) == 0, capsys.readouterr()
        for source in (tmp_path / "data", repo, package):
            clip = datasets4d.Clips(datasets4d.load_dataset(source, "toy"), 3, size=(2, 3))[1]
            assert_same(clip["motion"], motion[3:5, 1::2, 1::2] / 2)
        assert first(package, "toy", columns="preview_motion")["preview_motion"].size == (288, 192)
        assert "### Toy cases\n\n| column" in (package / "README.md").read_text("utf-8")

        toy.columns = by_name(*toy.columns.values(), Column("later", "int64", "Newer than the package"))
        assert first(package, "toy")["later"] is None
    finally:
        sets.SETS.remove(toy)
