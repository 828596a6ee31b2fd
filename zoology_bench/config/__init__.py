"""Words and YAML files to a checked config, and a config to its model and task."""
