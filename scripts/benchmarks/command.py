"""What every benchmark does as a command: build, measure, and fail if a target is missed."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import NoReturn

from . import ROOT, BenchError

#: Prints its figures, and gives a sentence for each target that they miss.
Measure = Callable[[], Iterable[str]]


def parser(option: str, description: str | None) -> argparse.ArgumentParser:
    """For `scripts/bench OPTION`, with the arguments that every benchmark has."""
    made = argparse.ArgumentParser(
        prog=f"scripts/bench {option}".strip(),
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    made.add_argument("--no-build", action="store_true", help="measure dist/ as it is")
    return made


def run(arguments: argparse.Namespace, measure: Measure) -> NoReturn:
    """Exits with a failure if `measure` misses a target, or cannot be carried out."""
    try:
        if not arguments.no_build and subprocess.call([ROOT / "scripts/build"]) != 0:
            sys.exit(1)
        problems = list(measure())
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        problems = [str(error)]
    except KeyboardInterrupt:
        sys.exit(130)
    for problem in problems:
        print(f"bench: {problem}", file=sys.stderr)
    sys.exit(1 if problems else 0)
