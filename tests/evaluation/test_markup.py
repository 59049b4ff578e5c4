"""Names stay text in every form of the report."""

import csv
import io
import re

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from datasets4d import report
from datasets4d.runtime.text import printable

PIECES = [*"\\`*_[]()<>|&~$#%^{}!'\"-,=+@: \n\r\t\x1ba1é", "www.", "&amp;", "<b>", "\\input{x}", "\u202e"]
names = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(lambda name: name.strip() == name)
quick = settings(max_examples=40, deadline=None)


def named(name):
    """A report with the name as a model, a metric and a group, and in a note."""
    rows = [{"case": "a", "scene": name}, {"case": "b", "scene": name}]
    tables = {model: pd.DataFrame({name: [-1.0]}, index=["a"]) for model in ("first", name)}
    return report(tables, rows, by="scene")


@quick
@given(names)
@example("a\\|b_c _d_ [e](f)")
def test_markdown(name):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(named(name).to_markdown())
    pieces = [token.children for token in tokens if token.type == "inline"]
    assert {piece.type for own in pieces for piece in own} == {"text"}
    texts = ["".join(piece.content for piece in own) for own in pieces]
    shown = printable(name)
    assert texts[:3] == ["group", "model", shown] and texts[6:9] == ["", shown, "-1.00"]
    assert texts[12] == f"scene: {shown}" and texts[-1] == f"No score for {shown} in {shown}: 1 not generated."


@quick
@given(names)
@example("[a]--b")
def test_latex(name):
    commands = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">", "bar": "|"}
    commands |= {"asciigrave": "`", "quotesingle": "'"}
    meanings = {f"\\text{command}{{}}": character for command, character in commands.items()}
    meanings |= {f"\\{character}": character for character in "{}$&#%_"} | {"\\texttt{\\char34}": '"', "{}": ""}
    meanings |= {f"{{{character}}}": character for character in "[]*"}
    token = "|".join(map(re.escape, meanings)) + r"|[^\\{}$&#%_~^<>|`'\"\[*]"
    line = named(name).to_latex(by=[]).splitlines()[5]
    cell = line.removesuffix(r" & $-$1.00 \\")
    assert re.fullmatch(f"({token})+", cell) and "--" not in cell and not cell.startswith("(")
    assert "".join(meanings.get(own, own) for own in re.findall(token, cell)) == printable(name)


@quick
@given(names)
@example("=1+1")
def test_csv_and_text(name):
    result = named(name)
    text = result.to_csv()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) + 1 == len(text.splitlines()) == 7
    for cell in (rows[-1]["group"], rows[-1]["model"], rows[-1]["metric"]):
        assert cell in (printable(name), f"'{printable(name)}") and cell[0] not in "=+-@"
    assert rows[-1]["micro"] == "-1.0" and result.to_frame()["model"].iloc[-1] == name
    assert all(line.isprintable() for line in str(result).split("\n")) and len(str(result).splitlines()) == 9


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "csv"])
def test_a_path_gets_the_same_text(form, tmp_path):
    for result in (named("é"), report({"a": 0.5}, [{"case": "a"}])):
        text = getattr(result, f"to_{form}")(tmp_path / "new/table")
        assert (tmp_path / "new/table").read_text("utf-8") == text and "model" in text
