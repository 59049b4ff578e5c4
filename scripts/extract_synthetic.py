#!/usr/bin/env python3
"""Ground-truth depth, flow and tracks of 4DCodeBench's synthetic cases: the same command as `datasets4d extract`."""

import sys

from datasets4d.cli.extract import main

if __name__ == "__main__":
    sys.exit(main())
