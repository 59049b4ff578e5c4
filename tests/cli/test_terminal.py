"""Text from a file reaches the terminal as text."""

import ast
import json
import os
import sys
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets4d import DataError
from datasets4d.cli import main
from datasets4d.runtime.text import printable
from tests.extract.worlds import liquid_world
from tests.samples import first, write_case

NAME = "x\x1b[2J\x1b]0;t\x07\x9b1m\r\x08\u202e\u2066\u2028\nforged"
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def is_text(line):
    acts = (
        unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(c) in REORDERING for c in line
    )
    return not any(acts)


def assert_shown_as_text(printed):
    lines = printed.replace("\r", "\n").split("\n") if "|" in printed else printed.split("\n")  # a bar redraws itself
    assert all(is_text(line) and not line.startswith("forged") for line in lines), ascii(printed)
    assert r"x\x1b[2J" in printed


@given(st.text(st.characters(exclude_characters="\\'") | st.sampled_from(NAME + "\udcff")))
def test_nothing_is_lost_and_nothing_acts(text):
    assert is_text(printable(text))
    assert ast.literal_eval(f"'{printable(text)}'") == text


def test_ordinary_text_stays():
    text = "고양이 café שלום a\\b 👩\u200d🔬"
    assert printable(text) == text


def test_every_command(tmp_path, capsys):
    def printed(*arguments):
        main(list(map(str, arguments)))
        return "".join(capsys.readouterr())

    root = tmp_path / "source"
    folder = write_case(root, "real", NAME, 3, 8, 8)
    assert_shown_as_text(printed("info", root))
    assert_shown_as_text(printed("show", root, "real", "other", "-o", tmp_path / "a.png"))
    assert_shown_as_text(printed("show", root, "real", NAME, "-o", tmp_path / f"{NAME}.png"))
    (folder / "flow.h5").write_text("not HDF5")
    for arguments in (["check", root], ["info", root], ["build", tmp_path / "out", root, "--local"]):
        assert_shown_as_text(printed(*arguments))
    (liquid_world(tmp_path / "synthetic" / NAME / "world") / "camera.json").unlink()
    assert_shown_as_text(printed("extract", "--data", tmp_path, "--out", tmp_path / "truth", "--device", "cpu"))


def test_errors_and_warnings_in_python(tmp_path, caplog):
    (write_case(tmp_path, "real", NAME, 3, 8, 8) / "flow.h5").write_text("not HDF5")
    (tmp_path / NAME).mkdir()
    with pytest.raises(DataError) as error:
        first(tmp_path, "real", extra_sources=[tmp_path / NAME])
    assert_shown_as_text(str(error.value))
    assert_shown_as_text(caplog.messages[0])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf8(tmp_path, capsys):
    write_case(tmp_path, "real", "a", 3, 8, 8).rename(tmp_path / "real" / os.fsdecode(b"caf\xe9\x9b"))
    with pytest.raises(DataError, match=r"the case caf\\udce9\\udc9b is not UTF-8"):
        first(tmp_path, "real")
    assert main(["check", str(tmp_path)]) == 1
    assert r"caf\udce9\udc9b" in capsys.readouterr().out


def test_a_librarys_warning_stays_out_of_the_json(editable, capfd):
    path = min((editable / "dynpose_eval").rglob("*.zip"))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name)[:-9] for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    assert main(["check", str(editable), "--config", "dynpose", "--json"]) == 1
    assert "not a readable EXR" in json.loads(capfd.readouterr().out)["configs"]["dynpose"]["faults"][0]
