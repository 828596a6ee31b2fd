"""Files, datasets and tokenisers."""
