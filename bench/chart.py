"""Draws the speed-ups that the other benchmarks have recorded: chart.py CHART.svg"""

import json
import sys

import matplotlib
from matplotlib.figure import Figure
from timing import SPEEDUPS, machine

if __name__ == "__main__":
    matplotlib.rcParams["svg.fonttype"] = "none"
    rows = sorted(
        json.loads(SPEEDUPS.read_text()).items(),
        key=lambda row: (not row[0].startswith("spaCy"), row[0].lower()),
    )
    figure = Figure((8, 0.8 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ratios = [ratio for _, (_, ratio) in rows]
    bars = axes.barh([work for work, _ in rows], ratios, color="#3b7dbd")
    axes.bar_label(
        bars, [f"{ratio:.1f}× {peer}" for _, (peer, ratio) in rows], padding=4, fontsize=9
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel=f"times as fast as the fastest peer ({machine()})",
        xlim=(0, 1.5 * max(ratios)),
        ylim=(len(rows) - 0.4, -0.6),
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})
