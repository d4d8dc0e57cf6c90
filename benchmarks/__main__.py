"""`make bench`, or `make bench ONLY="maps lab"`: print each section's table in Markdown."""

import importlib
import os
import sys
import tempfile

SECTIONS = (
    "measuring",
    "identification",
    "maps",
    "runs",
    "basics",
    "certificates",
    "horizons",
    "formulas",
    "saturation",
    "schedules",
    "diagnosis",
    "networks",
    "logs",
    "lab",
    "interfaces",
)


def main() -> None:
    chosen = sys.argv[1:] or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XDG_CONFIG_HOME=scratch, BENCH_SCRATCH=scratch, MPLBACKEND="agg")
        for name in chosen:
            print(f"\n## {name}\n", flush=True)
            importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    main()
