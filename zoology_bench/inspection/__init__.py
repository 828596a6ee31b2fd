"""Looking inside a trained model. docs/inspect.md defines the measures."""
