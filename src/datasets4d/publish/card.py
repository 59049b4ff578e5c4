"""The dataset card. `dataset_card.md` is its prose; the header and each set's section are generated into it."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import datasets
import yaml

from datasets4d.hf.schemas import stored_features
from datasets4d.io import PINNED
from datasets4d.sets.base import CaseSet
from datasets4d.sets.registry import SETS, all_configs


class Contents(NamedTuple):
    """One config of a package."""

    files: Sequence[str]
    cases: int
    size: int  # of the files, in bytes


def template_contents() -> dict[str, Contents]:
    """What the card in the repository declares."""
    return {config: Contents([f"data/{config}/test-*.parquet"], 0, 0) for config in all_configs()}


def column_table(case_set: CaseSet) -> str:
    """A set's columns, in Markdown."""
    lines = ["| column | shape | dtype | unit | meaning |", "|---|---|---|---|---|"]
    for column in case_set.columns.values():
        shape = f"({', '.join(column.meaning.axes)})" if column.meaning else ""
        only = f". Only in {', '.join(f'`{config}`' for config in column.only)}" if column.only else ""
        dtype = "list of string" if column.dtype == "list" else column.dtype
        lines.append(f"| `{column.name}` | {shape} | {dtype} | {column.unit} | {column.about}{only} |")
    for preview in case_set.previews:
        lines.append(f"| `{preview.name}` | | image | | {preview.about}. Only in a hub package |")
    return "\n".join(lines)


def fill(text: str, **regions: str) -> str:
    """Replace what stands between `<!-- name -->` and `<!-- /name -->`, for each set's table and these regions."""
    regions = {case_set.name: column_table(case_set) for case_set in SETS} | regions

    def filled(found: re.Match[str]) -> str:
        name = found[1]
        return f"<!-- {name} -->\n{regions[name]}\n<!-- /{name} -->" if name in regions else found[0]

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- /\1 -->", filled, text, flags=re.DOTALL)


class _Dumper(yaml.SafeDumper):
    """Writes a feature on one line. Anchors would be shorter, but `datasets` cannot read features that share one."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, "name" in mapping)


def _declared(features: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Features in the Hub's YAML form."""
    fields = []
    for name, feature in features.items():
        if isinstance(feature, dict):
            fields.append({"name": name, "struct": _declared(feature)})
        elif hasattr(feature, "feature"):
            fields.append({"name": name, "list": feature.feature.dtype})
        else:
            fields.append({"name": name, "dtype": "image" if isinstance(feature, datasets.Image) else feature.dtype})
    return fields


def render(card: str, contents: Mapping[str, Contents], **regions: str) -> str:
    """The card with its header and tables made from the schema."""
    _, header, body = card.split("---\n", 2)
    metadata = yaml.safe_load(header) | {
        "configs": [
            {"config_name": config, "data_files": [{"split": "test", "path": list(own.files)}]}
            for config, own in contents.items()
        ],
        "dataset_info": [
            {
                "config_name": config,
                "features": _declared(stored_features(config)),
                "splits": [{"name": "test", "num_bytes": own.size, "num_examples": own.cases}],
            }
            for config, own in contents.items()
        ],
    }
    header = yaml.dump(metadata, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=10_000)
    held = [case_set for case_set in SETS if contents.keys() & case_set.configs]
    sections = [case_set.card_text.strip().replace("{columns}", column_table(case_set)) for case_set in held]
    return f"---\n{header}---\n" + fill(body, sets="\n\n".join(sections), **regions)


def package_card(contents: Mapping[str, Contents], sources: Sequence[str], *, local: bool) -> str:
    """A package's README.md. It names repos and never a folder, so it holds no text of the user's."""
    lines = [
        "| config | cases |",
        "|---|---|",
        *(f"| `{config}` | {own.cases:,} |" for config, own in contents.items()),
        "",
    ]
    lines += [
        f"- Files are read from `{found[1]}` at commit `{found[2]}`."
        for uri in sources
        if (found := PINNED.fullmatch(uri))
    ]
    if local:
        lines.append("- **For local use only. Do not upload it:** it may hold local paths and previews of any video.")
    card = files("datasets4d.publish").joinpath("dataset_card.md").read_text("utf-8")
    return render(card, contents, holds="\n".join(lines))
