#!/usr/bin/env python3
"""Regenerate the card, and the parts of the docs that come from the schema and the table of names."""

import re
from pathlib import Path

from datasets4d.publish.card import column_table, held_by_set, repository_card
from datasets4d.publish.contents import Contents
from datasets4d.sets.geo4d.names import ROLES
from datasets4d.sets.registry import all_configs

ROOT = Path(__file__).resolve().parent.parent


def filled(page: Path, **regions: str) -> str:
    """The page, with each region in place of what stands between `<!-- name -->` and `<!-- /name -->`."""
    pattern = rf"(<!-- ({'|'.join(regions)}) -->\n).*?(<!-- /\2 -->)"
    return re.sub(pattern, lambda at: f"{at[1]}{regions[at[2]]}\n{at[3]}", page.read_text("utf-8"), flags=re.DOTALL)


def current() -> dict[Path, str]:
    """What each generated file should hold."""
    columns, geo4d = ROOT / "docs/columns.md", ROOT / "docs/geo4d.md"
    sets = held_by_set([Contents.possible(config) for config in all_configs()])
    tables = {case_set.name: column_table(case_set, held) for case_set, held in sets.items()}
    roles = [f"| {', '.join(f'`{role}`' for role in roles)} | {about} |" for about, roles in ROLES.items()]
    return {
        ROOT / "dataset_card.md": repository_card(),
        columns: filled(columns, **tables),
        geo4d: filled(geo4d, names="\n".join(["| role | names |", "|---|---|", *roles])),
    }


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")
