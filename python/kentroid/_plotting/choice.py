"""The plot of the scores of each k."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._analysis.k_selector import CRITERIA, KSelector
from .style import COLORS, get_or_create_axes


def draw_choice(selector: KSelector, ax: Axes | None) -> Axes:
    ax, criterion = get_or_create_axes("Choice.plot", ax), selector.criterion
    k, score, baseline, cost = (
        selector.scores[each] for each in ("k", criterion, "baseline", "cost")
    )
    lines = ax.plot(k, score, "o-", color=COLORS[0], label="the data")
    if not np.isnan(baseline).all():
        lines += ax.plot(k, baseline, "s--", color=COLORS[1], label="one cloud")
    if (is_rejected := ~selector.is_acceptable & ~np.isnan(score)).any():
        label = "unstable, or a tiny cluster"
        lines += ax.plot(
            k[is_rejected],
            score[is_rejected],
            "o",
            color=COLORS[0],
            markerfacecolor="white",
            label=label,
        )
    best_k = k[selector.ranking[0]]
    ax.axvline(best_k, color="black", linewidth=1)
    cost_axes = ax.twinx()
    lines += cost_axes.plot(k, cost, ":", color=COLORS[-1], label="cost (right)")
    cost_axes.set(ylabel="cost", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    better = "higher" if CRITERIA[criterion] > 0 else "lower"
    edge = ", at the edge of the range" if selector.range_warning else ""
    conclusion = "separated groups" if selector.mode_count > 1 else "no separated groups"
    name = criterion.replace("_", "–").title()
    ax.set(
        xlabel="k",
        ylabel=f"{name} ({better} is better)",
        title=f"best k: {best_k}{edge} ({conclusion})",
    )
    ax.legend(
        handles=lines, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, frameon=False
    )
    return ax
