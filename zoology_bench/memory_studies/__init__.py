"""The `capacity` command: measurements of associative memories, and their figures."""
