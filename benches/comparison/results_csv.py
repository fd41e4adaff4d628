"""The results CSV file, with one row that compares each benchmark with its fastest peer."""

import csv
import math
import os

from .harness import KENTROID, summarize_peers

COLUMNS = ("cell", "ms", "mb", "peer", "peer_ms", "speed_up", "cost_ratio")


def read_results(path):
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {row["cell"]: row for row in csv.DictReader(lines)}


def format_number(number):
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"


def write_result(path, name, results, cost_baselines):
    """Adds or replaces one row. A run with KENTROID_SIMD set has separate rows."""
    if simd := os.environ.get("KENTROID_SIMD"):
        name = name.replace("/", f"-{simd}/", 1)
    seconds, cost, memory = results[KENTROID]
    row = {"cell": name, "ms": format_number(1e3 * seconds), "mb": f"{memory:.0f}"}
    fastest_peer, best_cost = summarize_peers(results, cost_baselines)
    if fastest_peer:
        peer_seconds = results[fastest_peer][0]
        row.update(
            peer=fastest_peer,
            peer_ms=format_number(1e3 * peer_seconds),
            speed_up=format_number(peer_seconds / seconds),
        )
    if not math.isnan(cost / best_cost):
        row["cost_ratio"] = f"{cost / best_cost:.4f}"
    rows = read_results(path) | {name: row}
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows.values())
