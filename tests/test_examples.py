import ast
import math

import pytest

from datasets4d.cli.demo.estimates import write_estimates
from tests.conftest import ROOT
from tests.samples import run_python

OPTIONS = {"optical_flow": [], "point_tracking": ["--length", 10], "camera_control": ["-n", 2]}


@pytest.mark.parametrize("name", OPTIONS)
def test_an_example_trains_on_a_stream_with_few_lines_for_its_data(name, sample, hub):
    path = ROOT / f"examples/{name}.py"
    lines = run_python(path, hub.publish(sample), "--size", 24, 32, "--steps", 2, *OPTIONS[name]).splitlines()
    assert len(lines) >= 2 and all(math.isfinite(float(line.split()[1])) for line in lines)
    functions = [node for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.FunctionDef)]
    for_the_data = [node for node in functions if node.name not in ("main", "predict")]
    assert sum(node.end_lineno - node.lineno + 1 for node in for_the_data) <= 20


def table_rows(latex):
    """The cells of each row."""
    rows = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if " & " in line]
    assert latex.startswith(r"\begin{tabular}") and len({len(row) for row in rows}) == 1
    return rows


def test_two_baselines_become_a_latex_table_for_real(tmp_path):
    write_estimates(tmp_path)
    header, wall, relief, cases = table_rows(run_python(ROOT / "examples/paper_table.py", "real", tmp_path))
    assert header[-1] == r"Depth error $\downarrow$" and cases == ["cases", "2", "2", "2", "2"]
    assert wall[-1].startswith("0.9") and relief[-1].startswith(r"\textbf{0.2")  # a wall has no depth to speak of


def test_two_baselines_become_a_latex_table_for_geo4d(sample):
    latex = run_python(ROOT / "examples/paper_table.py", "geo4d", sample, "--cases", 3)
    header, copy, warp, cases, *_ = table_rows(latex)
    assert header[2:] == [
        r"psnr $\uparrow$",
        r"ssim $\uparrow$",
        r"rotation\_error $\downarrow$",
        r"holes $\downarrow$",
    ]
    assert cases[2:] == ["3 of 6", "3 of 6", "6", "6"] and "error" not in latex.partition(r"\end{tabular}")[2]
    assert warp[4].startswith(r"\textbf{0.0") and copy[5].startswith(r"\textbf{0.0") and 0 < float(warp[5]) < 0.5
