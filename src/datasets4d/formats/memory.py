"""What a process keeps of the files that it has decoded."""

import os

from datasets4d.runtime.cache import Cache

MEMORY_BYTES = int(os.environ.get("DATASETS4D_MEMORY_MB", 512)) << 20

decoded = Cache(MEMORY_BYTES)  # pictures and whole arrays
