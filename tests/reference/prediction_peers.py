"""Measure the peers' held-out errors, which prediction_peers.tsv holds.

Usage: python -m tests.reference.prediction_peers [words]. It needs scikit-learn, and R
with glmnet, mgcv and earth. A word is a kind (regression, curve or binary) or part of a
data set's name. It prints the chosen rows, and with --write it replaces them.

    lm      lm, or a logistic glm
    lasso   cv.glmnet at lambda.min
    gam     mgcv's bam with select=TRUE and up to 8 knots to a column (discrete=TRUE for
            a binary response), or for a curve gam by REML
    earth   earth with its defaults, and a logistic glm for a binary response
    forest  scikit-learn's random forest: 100 trees, a third of the columns, leaves of 2

A curve's only peer is gam. The lasso's folds and the forest are random, so another seed
or release moves their errors.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from tests.reference.prediction_data import (
    PEER_ERRORS,
    DataSet,
    data_sets,
    folds,
    held_out_error,
    recorded_errors,
)

SCRIPT = Path(__file__).with_suffix(".R").resolve()


def r_predictions(kind: str, frame: pd.DataFrame) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        frame.assign(fold=folds(frame)).to_csv(Path(folder, "data.csv"), index=False)
        subprocess.run(["Rscript", SCRIPT, kind], cwd=folder, check=True)
        return pd.read_csv(Path(folder, "predictions.csv"))


def forest_predictions(kind: str, frame: pd.DataFrame) -> np.ndarray:
    columns = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float)
    split = PredefinedSplit(folds(frame))
    options = {"max_features": 1 / 3, "min_samples_leaf": 2, "random_state": 0}
    if kind == "binary":
        forest = RandomForestClassifier(100, **options)
        shares = cross_val_predict(
            forest, columns, frame.y, cv=split, method="predict_proba"
        )
        return shares[:, 1]
    forest = RandomForestRegressor(100, **options)
    return cross_val_predict(forest, columns, frame.y, cv=split)


def measure(data_set: DataSet) -> pd.Series:
    """Return each peer's error."""
    kind = data_set.kind
    frame = data_set.frame()
    predictions = r_predictions(kind, frame)
    if kind != "curve":
        predictions["forest"] = forest_predictions(kind, frame)
    return predictions.apply(lambda column: held_out_error(kind, frame, column))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    parser.add_argument("--write", action="store_true", help="save the errors")
    options = parser.parse_intermixed_args()
    try:
        chosen = data_sets(options.words)
    except ValueError as error:
        parser.error(str(error))

    table = recorded_errors()
    for data_set in chosen:
        errors = measure(data_set)
        figures = [f"{peer} {error:.6g}" for peer, error in errors.items()]
        print(data_set.name, *figures, sep="\t", flush=True)
        if options.write:
            table.loc[data_set.name] = errors
            table.to_csv(PEER_ERRORS, sep="\t", float_format="%.6g", na_rep="NA")


if __name__ == "__main__":
    main()
