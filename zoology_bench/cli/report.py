"""Tables and figures from the runs under a folder, written to DIR/report/.

report runs/gap
report runs/gap --load 32 model=attention,hyena
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from zoology_bench.errors import require


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("only", nargs="*", metavar="key=value", help="keep only such runs")
    parser.add_argument(
        "--threshold", type=float, help="the headline's recall: 0.99, or 0.9 on a ladder"
    )
    parser.add_argument(
        "--load", type=int, help="the pairs at which a ladder's recall is shown (16)"
    )
    parser.add_argument(
        "--all-code", action="store_true", help="also show the runs of each model's older code"
    )
    parser.add_argument("--out", type=Path, help="write here instead")


def run(args: Namespace) -> int:
    valid = args.threshold is None or 0 < args.threshold <= 1
    require(valid, f"--threshold {args.threshold} must be above 0 and at most 1.")
    require(args.load is None or args.load > 0, f"--load {args.load} must be at least 1.")
    from zoology_bench.config.overrides import parse
    from zoology_bench.report.printing import print_conclusion, print_report
    from zoology_bench.report.write import write_report

    only = parse(args.only)
    report = write_report(args.directory, args.out, args.threshold, only, args.load, args.all_code)
    print_report(report)
    print_conclusion(report)
    return 0
