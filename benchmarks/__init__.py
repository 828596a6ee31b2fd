"""Speed and memory, as ratios from one run. See docs/performance.md."""

from zoology_bench.cli.main import before_imports

before_imports()
