"""`python -m datasets4d`."""

import sys

from datasets4d.cli import main

if __name__ == "__main__":
    sys.exit(main())
