"""No Free Lunch: averaged over every target, all learners err equally on unseen inputs.

The domain is the 8 corners of a cube. Learners see 5 corners and are judged on the
other 3, for each of the 256 possible targets. Choosing k by leave-one-out does no
better than choosing the worst k.
"""

import itertools

import pandas as pd

import modelsel_sm as ms

cube = pd.DataFrame(itertools.product((0, 1), repeat=3), columns=["a", "b", "c"])
is_seen = cube.index.isin([0, 1, 2, 5, 7])

errors = {}
for target in itertools.product((False, True), repeat=len(cube)):
    data = cube.assign(y=target)
    selection = ms.select(
        "y ~ .", data[is_seen], ms.KNN([1, 2, 3], standardize=False), criteria="loo"
    )
    wrong = selection.predict(data[~is_seen]).ne(data.y[~is_seen], axis=0).mean()
    scores = selection.table.set_index("candidate").loo
    errors[target] = {
        **wrong,
        "best by loo": wrong[scores.idxmin()],
        "worst by loo": wrong[scores.idxmax()],
    }

errors = pd.DataFrame(errors.values(), index=pd.MultiIndex.from_tuples(errors))
simple = [tuple(cube[name] == value) for name in cube for value in (0, 1)]
print(
    pd.DataFrame(
        {
            "all 256 targets": errors.mean(),
            "targets that are one input": errors.loc[simple].mean(),
        }
    ).round(3)
)
