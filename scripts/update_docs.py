#!/usr/bin/env python3
"""Regenerate the parts of the card and the docs that come from the schema and the table of names."""

from pathlib import Path

from datasets4d.publish.card import fill, render, template_contents
from datasets4d.sets.geo4d.names import ROLES

ROOT = Path(__file__).resolve().parent.parent


def current() -> dict[Path, str]:
    """What each generated file should hold."""
    card, columns, geo4d = (ROOT / name for name in ("dataset_card.md", "docs/columns.md", "docs/geo4d.md"))
    lines = [f"| {', '.join(f'`{role}`' for role in roles)} | {about} |" for about, roles in ROLES.items()]
    table = "\n".join(["| role | names |", "|---|---|", *lines])
    return {
        card: render(card.read_text("utf-8"), template_contents()),
        columns: fill(columns.read_text("utf-8")),
        geo4d: fill(geo4d.read_text("utf-8"), names=table),
    }


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")
