"""Speed and memory, as ratios from one run. `python -m benchmarks.NAME`; see docs/performance.md."""
