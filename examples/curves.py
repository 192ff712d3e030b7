"""Plots the learning curves of checkpoints: python examples/curves.py OUT.png FOLDER..."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

out, *folders = map(Path, sys.argv[1:])
figure = Figure(figsize=(7, 3.2), layout="constrained")
axes = figure.subplots(subplot_kw={"xlabel": "Minutes of training", "ylabel": "Solved in validation, %"})
for folder in folders:
    card = json.loads((folder / "policy.json").read_text())
    curve = card["training"]["curve"]
    minutes, solved = [point["seconds"] / 60 for point in curve], [100 * point["success_rate"] for point in curve]
    axes.plot(minutes, solved, marker=".", label=f"{card['contract']['task']}: {folder.name}")
axes.grid(alpha=0.3)
figure.legend(loc="outside right upper", frameon=False)
figure.savefig(out, dpi=110)
