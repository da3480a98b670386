"""Runs each workload on coracle and on upstream Kubernetes, in turn, and prints a table with the ratios."""

import argparse
import signal
import statistics
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from bench import clusters
from bench.client import Failure
from bench.workloads import WORKLOADS, Bench, Figures


class Row(NamedTuple):
    title: str
    unit: str  # less is better, unless it is a rate
    target: int


ROWS = {
    "start": Row("Empty disk to a ready cluster with a node", "ms", 100),
    "first-pod": Row("Empty disk to first pod Ready", "ms", 50),
    "idle-memory": Row("Idle memory, whole cluster (PSS)", "MiB", 40),
    "idle-cpu": Row("Idle CPU (at least one clock tick)", "% of a core", 100),
    "holding": Row("Memory holding 5,000 Pod objects", "MiB", 25),
    "create": Row("Durable creates: ConfigMaps", "/s", 10),
    "create-pod": Row("Durable creates: Pods", "/s", 10),
    "create-custom": Row("Durable creates: custom resources", "/s", 10),
    "patch": Row("Durable patches", "/s", 10),
    "apply": Row("Durable applies", "/s", 10),
    "get": Row("GET", "/s", 20),
    "list": Row("LIST of 5,000 pods", "ms", 8),
    "watch": Row("Watch fan-out, server CPU per event", "µs", 10),
    "deployment": Row("Deployment to 1,000 Pod objects", "ms", 10),
    "pod-ready": Row("One pod to Ready", "ms", 25),
    "pods-ready": Row("50 pods to Ready", "ms", 10),
    "pod-memory": Row("Extra memory per running pod", "MiB", 5),
}
Start = Callable[[], AbstractContextManager[clusters.Cluster]]
SIDES: dict[str, Start] = {"coracle": clusters.coracle, "upstream": clusters.upstream}


def amount(value: float | None, unit: str) -> str:
    return "-" if value is None else f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def print_table(figures: dict[str, Figures]) -> None:
    lines = [["Work", "coracle", "Upstream", "Ratio", "Target"]]
    for name, row in ROWS.items():
        ours, theirs = (figures[side].get(name) for side in SIDES)
        ratio = None if not (ours and theirs) else ours / theirs if row.unit == "/s" else theirs / ours
        verdict = "" if ratio is None else " met" if ratio >= row.target else " missed"
        if ours or theirs:
            lines.append(
                [
                    row.title,
                    amount(ours, row.unit),
                    amount(theirs, row.unit),
                    amount(ratio, "×"),
                    f"{row.target}×{verdict}",
                ]
            )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: " + " ".join(WORKLOADS))
    parser.add_argument("--only", choices=SIDES, help="measure one side")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error("unknown workload: " + ", ".join(sorted(unknown)))

    figures: dict[str, Figures] = {side: {} for side in SIDES}
    starts: dict[str, list[float]] = {side: [] for side in SIDES}
    failed = False
    for name in options.workloads or WORKLOADS:
        for side in [options.only] if options.only else SIDES:
            print(f"bench: {name} on {side}", file=sys.stderr)
            try:
                with SIDES[side]() as cluster:
                    starts[side].append(1000 * cluster.start_seconds)
                    figures[side]["start"] = statistics.median(starts[side])
                    figures[side] |= WORKLOADS[name](Bench(cluster, options.scale))
            except (Failure, OSError) as error:
                print(f"bench: {name} failed on {side}: {error}", file=sys.stderr)
                failed = True
    if options.scale != 1:
        print(f"Every count is multiplied by {options.scale}.\n")
    print_table(figures)
    return failed


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cluster is taken down
    sys.exit(main())
