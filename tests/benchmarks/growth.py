"""Draw search time against the number of predictors.

Run `python -m tests.benchmarks.growth`.
"""

from pathlib import Path

import pandas as pd
import seaborn as sns

from tests.benchmarks import data
from tests.benchmarks.races import all_sizes
from tests.benchmarks.timing import has_r, timed

rows = []
for kind, name in (("independent", "independent"), ("ar", "AR(0.8)")):
    for columns in range(20, 71, 10):
        for seed in (201, 202, 203):
            ours, peer = all_sizes(data.regression(kind, columns, seed), exact=True)
            ours(None)
            rows.append(
                (
                    columns,
                    name,
                    "modelsel_sm",
                    timed(lambda ours=ours: ours(None), 0.2)[0],
                )
            )
            if has_r("lmSubsets") and columns <= 50:
                rows.append((columns, name, "lmSubsets", peer()[0]))

times = pd.DataFrame(rows, columns=["predictors", "columns", "tool", "seconds"])
ax = sns.lineplot(
    times,
    x="predictors",
    y="seconds",
    hue="tool",
    style="columns",
    estimator="median",
    errorbar=None,
    markers=True,
    palette="colorblind",
)
ax.set(yscale="log", title="Best subsets of all sizes, n = 1,000")
sns.despine(ax=ax)
ax.figure.savefig(
    Path(__file__).parents[2] / "docs/generated/growth.png", dpi=90, bbox_inches="tight"
)
