"""Time everything, or the parts that are named: python -m benchmarks models commands"""

import sys
from importlib import import_module

from zoology_bench.errors import unknown

# `layers` is first: it times its peers before the allocator is tuned.
PARTS = ("layers", "step", "models", "tasks", "commands", "overhead", "defaults", "scaling")

for part in set(sys.argv[1:]) - set(PARTS):
    sys.exit(str(unknown("part", part, PARTS)))
for part in (part for part in PARTS if part in (sys.argv[1:] or PARTS)):
    import_module(f"benchmarks.{part}").main()
