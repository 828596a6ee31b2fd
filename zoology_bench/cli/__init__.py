"""One file per command: `arguments` declares its options and `run` returns its exit code."""
