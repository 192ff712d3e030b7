"""Plots the learning curves of checkpoints. It needs Matplotlib.

python examples/curves.py OUT.png CHECKPOINT...
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def plot_curves(checkpoints):
    """Make a figure of validation success against training time, with a line for each checkpoint's folder."""
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Minutes of training", "ylabel": "Solved in validation, %"})
    for checkpoint in checkpoints:
        card = json.loads((checkpoint / "policy.json").read_text())
        curve = card["training"]["curve"]
        minutes = [point["seconds"] / 60 for point in curve]
        percent_solved = [100 * point["success_rate"] for point in curve]
        axes.plot(minutes, percent_solved, marker=".", label=f"{card['contract']['task']}: {checkpoint.name}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


if __name__ == "__main__":
    out, *folders = map(Path, sys.argv[1:])
    plot_curves(folders).savefig(out, dpi=110)
