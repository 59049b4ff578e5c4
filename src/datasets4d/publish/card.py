"""The dataset card. `dataset_card.md` is its prose; the header and the column tables are generated into it."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import datasets
import yaml

from datasets4d.hf.feature import stored_features
from datasets4d.io import PINNED
from datasets4d.sets.schema import CONFIGS, ESTIMATES, GEO4D, columns_of, previews_of

Contents = Mapping[str, tuple[Sequence[str], int, int]]  # by config: its Parquet files, cases and bytes
TEMPLATE: Contents = {config: ([f"data/{config}/test-*.parquet"], 0, 0) for config in CONFIGS}


def column_table(configs: Sequence[str]) -> str:
    """The columns that these configs share, in Markdown."""
    lines = ["| column | shape | dtype | unit | meaning |", "|---|---|---|---|---|"]
    for column in columns_of(configs[0]).values():
        shape = f"({', '.join(column.axes)})" if column.axes else ""
        only = f". Only in {', '.join(f'`{config}`' for config in column.only)}" if column.only else ""
        dtype = "list of string" if column.dtype == "list" else column.dtype
        lines.append(f"| `{column.name}` | {shape} | {dtype} | {column.unit} | {column.about}{only} |")
    lines += [
        f"| `{name}` | | image | | {about}. Only in a hub package |" for name, about in previews_of(configs[0]).items()
    ]
    return "\n".join(lines)


def fill(text: str, **regions: str) -> str:
    """Replace what stands between `<!-- name -->` and `<!-- /name -->`, for the column tables and these regions."""
    regions = {"estimates": column_table(ESTIMATES), "geo4d": column_table(GEO4D), **regions}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- /\1 -->",
        lambda found: (
            f"<!-- {found[1]} -->\n{regions[found[1]]}\n<!-- /{found[1]} -->" if found[1] in regions else found[0]
        ),
        text,
        flags=re.DOTALL,
    )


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


def render(card: str, contents: Contents, **regions: str) -> str:
    """The card with its header and tables made from the schema."""
    _, header, body = card.split("---\n", 2)
    metadata = yaml.safe_load(header) | {
        "configs": [
            {"config_name": config, "data_files": [{"split": "test", "path": list(paths)}]}
            for config, (paths, _, _) in contents.items()
        ],
        "dataset_info": [
            {
                "config_name": config,
                "features": _declared(stored_features(config)),
                "splits": [{"name": "test", "num_bytes": size, "num_examples": count}],
            }
            for config, (_, count, size) in contents.items()
        ],
    }
    header = yaml.dump(metadata, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=10_000)
    return f"---\n{header}---\n{fill(body, **regions)}"


def package_card(contents: Contents, sources: Sequence[str], *, local: bool) -> str:
    """A package's README.md. It names repos and never a folder, so it holds no text of the user's."""
    lines = [
        "| config | cases |",
        "|---|---|",
        *(f"| `{config}` | {count:,} |" for config, (_, count, _) in contents.items()),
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
