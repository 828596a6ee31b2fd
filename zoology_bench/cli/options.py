"""Options that several commands take."""

from argparse import ArgumentParser


def add_settings(parser: ArgumentParser) -> None:
    """Any number of `key=value` words."""
    parser.add_argument("settings", nargs="*", metavar="key=value", help="Hydra overrides")


def add_config_dir(parser: ArgumentParser) -> None:
    """`--config-dir`, which may be repeated."""
    parser.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your own models/, tasks/ or experiments/, and their Python",
    )


def add_new_places(parser: ArgumentParser) -> None:
    """For a run whose code or data has moved."""
    add_config_dir(parser)
    parser.add_argument("--data", metavar="PATH", help="where the run's data is now, if it moved")
