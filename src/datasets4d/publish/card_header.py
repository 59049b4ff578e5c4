"""A card's YAML header: what the Hub and `datasets` read."""

from collections.abc import Sequence
from typing import Any

import yaml
from datasets.info import DatasetInfo, DatasetInfosDict
from huggingface_hub import DatasetCardData

from datasets4d.publish.contents import Contents
from datasets4d.sets.card import OTHER

LICENCE_FILE = "LICENSE.md"


class _Dumper(yaml.SafeDumper):
    """Writes a feature on one line, and no anchors: `datasets` cannot read features that share one."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, "name" in mapping or flow_style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def header(contents: Sequence[Contents], title: str, licences: list[str], tasks: list[str], tags: list[str]) -> str:
    """The header, with the lines of dashes around it. Licences and tasks are given by the Hub's ids."""
    metadata: dict[str, Any] = {"pretty_name": title, "language": ["en"], "license": licences}
    if OTHER in licences:
        metadata |= {"license_name": "terms-of-each-part", "license_link": LICENCE_FILE}
    metadata |= {
        "task_categories": tasks,
        "tags": tags,
        "configs": [
            {"config_name": own.config, "data_files": [{"split": "test", "path": list(own.files)}]} for own in contents
        ],
        "dataset_info": [_info(own) for own in contents],
    }
    stated = {key: value for key, value in metadata.items() if value}
    return f"---\n{yaml.dump(stated, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=10_000)}---\n"


def _info(contents: Contents) -> dict[str, Any]:
    declared = DatasetCardData()
    DatasetInfosDict({contents.config: DatasetInfo(features=contents.features)}).to_dataset_card_data(declared)
    split = {"name": "test", "num_bytes": contents.size, "num_examples": contents.cases}
    return {"config_name": contents.config, "features": declared["dataset_info"]["features"], "splits": [split]}
