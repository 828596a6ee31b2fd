"""A trained run or a pretrained model, scored on other data."""
