"""Runs rows of the benchmark. Exits with 1 if a target was missed, and with 2 if a row could not be measured."""

import argparse
import importlib
import json
import signal
import sys
import time
import traceback
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks import chart, machine
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rows import LONG, QUICK

GROUPS = {"quick": QUICK, "long": LONG, "all": QUICK + LONG}


def parse() -> argparse.Namespace:
    rows = f"quick: {', '.join(QUICK)}. long: {', '.join(LONG)}."
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, epilog=rows)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a row, or quick, long or all (default: all)")
    parser.add_argument("--rounds", type=int, help="default: each row's own, from 1 to 3")
    parser.add_argument("--scale", type=float, default=1, help="multiplies counts and durations")
    parser.add_argument("--json", type=Path, default=Path(".benchmarks/figures.json"), help="its other rows are kept")
    parser.add_argument("--chart", type=Path, help="where to draw what the JSON holds (default: beside it, as .svg)")
    parser.add_argument("--no-run", action="store_true", help="print and draw what the JSON holds already")
    parser.add_argument("--default", choices=GROUPS, default="all", help="what to run if no row is named")
    options = parser.parse_intermixed_args()
    named = [row for name in options.rows or [options.default] for row in GROUPS.get(name, [name])]
    options.rows = list(dict.fromkeys(named))
    if unknown := [name for name in options.rows if name not in GROUPS["all"]]:
        parser.error(f"There is no row `{unknown[0]}`. {rows}")
    if not 0 < options.scale <= 100 or (options.rounds is not None and options.rounds < 1):
        parser.error("--rounds is at least 1, and --scale is above 0 and at most 100.")
    return options


def measure(name: str, rounds: int | None, scale: float) -> dict[str, Any]:
    row = importlib.import_module(f"benchmarks.rows.{name.replace('-', '_')}")
    plan, report, start = Plan(rounds or row.ROUNDS, scale), Report(), time.monotonic()
    row.run(plan, report)
    return {
        "title": (row.__doc__ or name).partition("\n")[0],
        **asdict(plan),
        "seconds": round(time.monotonic() - start),
        "taken": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": machine.hardware(),
        "versions": machine.versions(),
        **asdict(report),
    }


def show(name: str, row: dict[str, Any]) -> bool:
    """Whether it met its targets."""
    report = Report(row["figures"], row["targets"], row["notes"], row["compared"])
    size = "" if row["scale"] == 1 else f", at scale {row['scale']:g} where the targets are for 1"
    print(f"\n{name}: {row['title']} (rounds: {row['rounds']}, {row['seconds']} s, {row['taken']}{size})")
    print("\n".join(f"  {line}" for line in report.lines()), flush=True)
    return report.met


def read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the services are stopped too
    rows, missed, broken = read(options.json), [], []
    if not options.no_run:
        print(machine.hardware())
        print(", ".join(f"{name} {version}" for name, version in machine.versions().items()), flush=True)
    for name in options.rows:
        if not options.no_run:
            try:
                rows[name] = measure(name, options.rounds, options.scale)
            except Exception:
                print(f"\n{name} could not be measured:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
                broken.append(name)
                continue
            write(options.json, json.dumps(read(options.json) | {name: rows[name]}, indent=1) + "\n")
        if name in rows and not show(name, rows[name]):
            missed.append(name)
    if rows.keys() & chart.ROWS:
        write(path := options.chart or options.json.with_suffix(".svg"), chart.draw(read(options.json)))
        print(f"\nThe figures are in {options.json}, and the chart in {path}.")
    for what, names in (("MISSED", missed), ("Not measured", broken)):
        if names:
            print(f"\n{what}: {', '.join(names)}")
    return 2 if broken else int(bool(missed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nStopped. The rows that had ended are in the JSON.", file=sys.stderr)
        sys.exit(130)
