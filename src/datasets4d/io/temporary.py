"""Where large temporary files go."""

import os
import tempfile


def temporary_folder() -> str:
    """/tmp is often memory, and /var/tmp is its counterpart on disk."""
    if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return tempfile.gettempdir()
