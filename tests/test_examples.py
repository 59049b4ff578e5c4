import ast
import math

import pytest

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
