#!/usr/bin/env bash
# Installs the committed tree as a user would, outside the checkout and without torch, and uses it.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export HF_HOME=$work/hf HF_UPDATE_DOWNLOAD_COUNTS=0
cd "$work"
python=${PYTHON:-python3}

use() {
    "$1/bin/datasets4d" demo "$work/$1-sample"
    "$1/bin/datasets4d" build "$1-package" "$1-sample" --local 2>/dev/null
    "$1/bin/python" - "$1-sample" "$1-package" <<'PYTHON'
import importlib, importlib.util, sys
import numpy as np
import datasets4d

assert importlib.util.find_spec("torch") is None and importlib.util.find_spec("rerun") is None
for script in ("4dcodebench_estimates", "geo4d_evals"):
    assert "site-packages" in importlib.import_module(script).__file__
for config in importlib.import_module("datasets4d.sets.registry").all_configs():
    rows = (next(iter(datasets4d.load_dataset(source, config, split="test"))) for source in sys.argv[1:])
    assert np.array_equal(*(row["video"] for row in rows))
    assert datasets4d.show(datasets4d.load_dataset(sys.argv[2], config, split="test")[0]).width
PYTHON
}

echo "== The wheel"
"$python" -m venv wheel
git clone --quiet "$repo" clone
wheel/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist ./clone
wheel/bin/python -m pip install --quiet dist/*.whl
use wheel

echo "== A git URL, with the last datasets that runs loading scripts"
"$python" -m venv url
url/bin/python -m pip install --quiet "git+file://$repo"
use url
url/bin/python -m pip install --quiet datasets==3.6.0
url/bin/python - wheel-sample <<'PYTHON'
import sys
import datasets

for script, config in (("4dcodebench_estimates", "real"), ("geo4d_evals", "dycheck")):
    rows = datasets.load_dataset(f"clone/{script}.py", config, trust_remote_code=True, data_dir=sys.argv[1])
    assert rows["test"][0]["video"][0].any()
PYTHON
