import re
import shutil

import datasets
import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard

from datasets4d.cli import main
from datasets4d.publish.card import package_card
from datasets4d.publish.contents import Contents
from tests.samples import CONFIGS

# From the two upstream cards: the names that belong to each config, and its licences that the Hub has an id for.
NAMES = {
    "real": {"4DCodeBench", "RAFT", "CoTracker3", "MoGe", "Depth Anything", "Dataset-Real-World"},
    "synthetic": {"4DCodeBench", "Dataset-Synthetic"},
    "camxtime": {"geo4d", "CamXTime"},
    "dycheck": {"geo4d", "DyCheck", "Qwen3"},
    "dynpose": {"geo4d", "DynPose", "ViPE", "NeoVerse"},
    "spatialvid": {"geo4d", "SpatialVID", "Qwen3", "NeoVerse"},
    "vista4d": {"geo4d", "Vista4D", "Pexels"},
}
LICENCES = {
    "real": {"cc-by-nc-4.0", "bsd-3-clause", "mit", "apache-2.0"},
    "synthetic": {"apache-2.0"},
    "camxtime": {"apache-2.0"},
    "dycheck": {"apache-2.0"},
    "dynpose": {"cc-by-nc-4.0", "apache-2.0"},
    "spatialvid": {"cc-by-nc-sa-4.0", "apache-2.0"},
    "vista4d": set(),
}


def build(out, *arguments):
    assert main(["build", str(out), *map(str, arguments)]) == 0
    return DatasetCard.load(out / "README.md")


def run_examples(card, package):
    examples = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert len(examples) >= 2
    for code in examples:
        exec(code, {"PACKAGE": str(package)})


@pytest.mark.parametrize("config", CONFIGS)
def test_the_card_of_one_config_is_true_to_it(config, sample, hub, tmp_path):
    card = build(tmp_path, hub.publish(sample), "--config", config)
    named = {name for names in NAMES.values() for name in names if name.lower() in card.text.lower()}
    assert named == NAMES[config]
    assert [other for other in CONFIGS if re.search(f'[`"]{other}[`"]', card.content)] == [config]
    assert set(card.data.license) == LICENCES[config] | {"other"}
    run_examples(card, hub.publish(tmp_path))


def test_the_header_follows_the_hubs_rules(package):
    card = DatasetCard.load(package / "README.md")
    assert re.fullmatch(r"[a-z0-9.-]+", card.data.license_name)
    assert "| DINOv3 License |" in (package / card.data.license_link).read_text("utf-8")
    assert not {"keypoint-detection", "video-to-video"} & set(card.data.task_categories)


@pytest.mark.parametrize("config", ["real", "dycheck"])
def test_the_examples_of_a_local_package_run_and_name_no_folder(config, sample, tmp_path):
    source = shutil.copytree(sample, tmp_path / "a `b` <c> $title")
    card = build(tmp_path / "package", source, "--local", "--config", config)
    assert "<c>" not in card.content and "Do not upload" in card.text
    run_examples(card, tmp_path / "package")


def test_examples_use_only_what_the_first_case_has(editable, hub, tmp_path):
    first_case = min((editable / "real").iterdir())
    for name in ("flow.h5", "depth.h5", "semantic_dinov3.npz"):
        (first_case / name).unlink()
    card = build(tmp_path / "package", hub.publish(editable), "--config", "real")
    run_examples(card, hub.publish(tmp_path / "package"))


def test_a_source_that_gives_nothing_is_not_named(sample, hub, tmp_path):
    shutil.copytree(sample / "vista4d_eval", tmp_path / "geo4d/vista4d_eval")
    shutil.copytree(sample / "real", tmp_path / "estimates/real")
    used, unused = hub.publish(tmp_path / "geo4d"), hub.publish(tmp_path / "estimates")
    card = build(tmp_path / "package", unused, used, "--config", "vista4d")
    assert re.findall(r"read from `(.*?)` at commit `[0-9a-f]{40}`", card.text) == [used]


def test_tables_credits_and_features_follow_the_stored_columns(package, tmp_path):
    stored = datasets.Dataset(pq.read_table(next(package.glob("data/real/*")))).select_columns(["case", "flow"])
    stored.to_parquet(tmp_path / "part.parquet")
    card = DatasetCard(package_card([Contents.read(tmp_path, "real", ["part.parquet"])], local=False))
    assert [feature["name"] for feature in card.data.dataset_info[0]["features"]] == ["case", "flow"]
    assert re.findall(r"^\| `(\w+)` \|", card.text.partition("## Columns")[2], re.MULTILINE) == ["case", "flow"]
    assert set(card.data.license) == {"bsd-3-clause", "other"}


def test_someones_licence_is_not_replaced(sample, tmp_path, capsys):
    (tmp_path / "LICENSE.md").write_text("mine")
    assert main(["build", str(tmp_path), str(sample), "--local"]) != 0
    assert "LICENSE.md" in capsys.readouterr().err and (tmp_path / "LICENSE.md").read_text() == "mine"
