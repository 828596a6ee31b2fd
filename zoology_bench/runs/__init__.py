"""From a command line to configs, from a config to objects, and from a run to its record."""
