"""The checkouts that a benchmark compares: this one, and optionally another with its own .venv."""

from argparse import ArgumentParser
from pathlib import Path

THIS_CHECKOUT = Path(__file__).resolve().parents[1]


def create_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument(
        "other",
        nargs="?",
        type=lambda path: Path(path).resolve(),
        help="another checkout to compare with, after its `make setup`",
    )
    return parser


def get_program(checkout: Path, name: str = "python") -> Path:
    return checkout / ".venv" / "bin" / name


def print_time_header(title: str) -> None:
    print(f"\n| {title} | Time (s) | Other checkout (s) | Time ÷ other checkout |\n|:--|--:|--:|--:|")


def print_time_row(name: str, seconds: float, other_seconds: float | None) -> None:
    comparison = f"{other_seconds:.2f} | {seconds / other_seconds:.2f}" if other_seconds else "|"
    print(f"| {name} | {seconds:.2f} | {comparison} |", flush=True)
