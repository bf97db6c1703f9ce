"""Draws the speed-ups that the spaCy benchmarks have recorded: chart.py CHART.svg"""

import json
import sys

import matplotlib
from matplotlib.figure import Figure
from timing import SPEEDUPS, machine

if __name__ == "__main__":
    matplotlib.rcParams["svg.fonttype"] = "none"
    speedups = json.loads(SPEEDUPS.read_text())
    over_stock = list(speedups.values())
    figure = Figure((8, 0.8 + 0.26 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(speedups), over_stock, color="#3b7dbd"), fmt="%.1f×", padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel=f"times as fast as stock spaCy\n({machine()})",
        xlim=(0, 1.12 * max(over_stock)),
        ylim=(len(speedups) - 0.4, -0.6),
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})
