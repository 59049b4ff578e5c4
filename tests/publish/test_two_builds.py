"""One build at a time writes into a folder."""

import subprocess
import sys

from datasets4d.cli import main
from tests.samples import assert_same_rows, stream

PAUSED_BUILD = """
import sys, pyarrow.parquet as pq
from datasets4d.cli import main

def pause(*args, **options):
    print("writing", flush=True)
    sys.stdin.read()

pq.write_table = pause
main(sys.argv[1:])
"""


def test_a_second_build_is_refused_until_the_first_is_killed(sample, tmp_path, capsys):
    arguments = ["build", str(tmp_path), str(sample), "--local", "--config", "synthetic"]
    assert main(arguments) == 0
    arguments += ["--config", "vista4d"]
    command = [sys.executable, "-c", PAUSED_BUILD, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as paused:
        try:
            assert paused.stdout.readline() == "writing\n"
            for _ in range(2):  # a refused build leaves the lock in place
                assert main(arguments) == 1
                assert "another build is writing into it" in capsys.readouterr().err
        finally:
            paused.kill()
    assert_same_rows(stream(tmp_path, "synthetic"), stream(sample, "synthetic"))
    assert main(arguments) == 0
    assert_same_rows(stream(tmp_path, "vista4d"), stream(sample, "vista4d"))
    assert not list(tmp_path.rglob(".*"))
