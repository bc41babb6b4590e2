"""Subsets and ridge on the prostate data, as in The Elements of Statistical Learning.

Usage: python examples/prostate.py prostate.data, with the file from that book's web
site. See its section 3.4. The data are from Stamey and others (1989), and the column
`train` marks the book's 67 training rows.
"""

import sys

import pandas as pd

import modelsel_sm as ms

data = pd.read_csv(sys.argv[1], sep="\t", index_col=0)
is_training = data.pop("train") == "T"
train, test = data[is_training], data[~is_training]

# With 67 rows, one draw of the folds is noisy enough to change the choice.
criteria = [ms.CrossValidation(10, repeats=10), "bic"]
subsets = ms.select("lpsa ~ .", train, ms.BestSubset(), criteria=criteria)
ridge = ms.select("lpsa ~ .", train, ms.Ridge(), criteria=criteria[0])
print(subsets)

models = {
    "all terms": ms.ols("lpsa ~ .", train).fit(),
    "subset, by bic": subsets.best("bic"),
    "subset, within one SE": subsets.best(rule="one_se"),
    "ridge, within one SE": ridge.best(rule="one_se"),
}
report = pd.DataFrame({name: model.params for name, model in models.items()})
report.loc["test error"] = [
    ((model.predict(test) - test.lpsa) ** 2).mean() for model in models.values()
]
print(report.to_string(float_format="{:.3f}".format, na_rep=""))
