"""The package's logger."""

import logging

from datasets4d.runtime.text import printable

log = logging.getLogger("datasets4d")


def _make_printable(record: logging.LogRecord) -> bool:
    """A warning names files and cases, and goes to the terminal unless the program has set up logging."""
    record.msg, record.args = printable(record.getMessage()), ()
    return True


log.addFilter(_make_printable)
