"""Generate formulas, and check each design matrix against R's and patsy's.

Usage: python -m tests.reference.formula_sweep [count] [seed]. It needs R.

The same text goes to all three. Ours must keep the same rows as one of the other two
and have the same columns, in any order, or else be refused with a ValueError. Where
the coding is a matter of convention, as for a factor, the same span will do. Each fit
must also predict its own rows, survive pickling, and refit from its reported formula.
"""

import collections
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy

import modelsel_sm as ms

NOBS = 90

R_SCRIPT = r"""
library(splines)
d <- read.csv("d.csv", stringsAsFactors = TRUE)
d$q <- as.character(d$q)
texts <- readLines("formulas.txt")
save <- function(x, frame, name) {
  offset <- model.offset(frame)
  if (is.null(offset)) offset <- 0
  table <- cbind(as.numeric(rownames(frame)) - 1, offset, x)
  writeBin(c(as.numeric(ncol(table)), as.vector(t(table))), name)
}
for (i in seq_along(texts)) try(silent = TRUE, suppressWarnings({
  frame <- model.frame(as.formula(texts[i]), d, drop.unused.levels = TRUE)
  terms <- attr(frame, "terms")
  save(model.matrix(terms, frame), frame, paste0(i - 1, ".R"))
  # The same terms once more, with a column for every level and complete on their own.
  used <- attr(terms, "factors")
  kept <- c(1, attr(terms, "offset"), if (length(used)) which(rowSums(used) > 0))
  every <- model.frame(terms, d, na.action = na.pass)
  every <- every[complete.cases(every[unique(kept)]), , drop = FALSE]
  attr(every, "terms") <- terms
  columns <- matrix(1, nrow(every), attr(terms, "intercept"))
  for (term in colnames(used)) {
    block <- matrix(1, nrow(every), 1)
    for (value in every[used[, term] > 0]) {
      if (!is.numeric(value)) value <- outer(paste(value), unique(paste(value)), "==")
      value <- as.matrix(unclass(value))
      block <- do.call(cbind, lapply(seq_len(ncol(value)), \(j) block * value[, j]))
    }
    columns <- cbind(columns, block)
  }
  save(columns, every, paste0(i - 1, ".full"))
}))
"""


def make_frame(rng: np.random.Generator) -> pd.DataFrame:
    """Columns of each kind. y, m, q and f have gaps."""

    def with_gaps(values: np.ndarray) -> pd.Series:
        return pd.Series(values).mask(rng.random(NOBS) < 0.1)

    return pd.DataFrame(
        {
            "y": with_gaps(rng.normal(size=NOBS)),
            "x": rng.normal(size=NOBS).round(3),
            "z": rng.uniform(0.5, 4, NOBS).round(3),
            "m": with_gaps(rng.normal(size=NOBS).round(3)),
            "t": rng.integers(1, 30, NOBS),
            "k": rng.choice([4, 6, 8], NOBS),
            "b": rng.random(NOBS) < 0.5,
            "f": with_gaps((rng.random(NOBS) < 0.5).astype(object)),
            "g": rng.choice(list("abc"), NOBS),
            "h": rng.choice(list("uv"), NOBS),
            "q": with_gaps(rng.choice(list("prs"), NOBS)),
        }
    )


# A grammar for each language. {name} is replaced by a random choice from that rule,
# and past a certain depth by one of the rule's first two choices.
ALGEBRA = {
    "formula": [
        "{sum}",
        "{sum}",
        "{sum}",
        "{sum} {intercept}",
        "0 + {sum}",
        "-1 + {sum}",
    ],
    "intercept": ["- 1", "+ 0", "+ 1", "- 0", "+ 0 + 1", "- 1 + {factor}"],
    "sum": [
        *["{factor}"] * 5,
        *["{sum} + {sum}"] * 3,
        *[
            "{sum} - {column}",
            "{group}:{group}",
            "{group} * {group}",
            "{group} / {group}",
        ],
        "({column} + {column} + {factor})**2",
    ],
    "group": ["{column}", "{factor}", "{column}", "({sum})", "({column} + {column})"],
    "column": ["x", "g", *"zmtkbfghhq"],
    "variable": ["x", "z", "m", "t"],
    "constant": ["2", "3", "0.5", "1", "7", "1e1"],
    "order": [">", "<=", "<", ">=", "==", "!="],
}
R_GRAMMAR = ALGEBRA | {
    # patsy ignores or refuses these ways of removing the intercept. We follow R.
    "intercept": [*ALGEBRA["intercept"], "+ -1"],
    "group": [*ALGEBRA["group"], "({sum} {intercept})"],
    "sum": [
        *ALGEBRA["sum"],
        *[
            "{group} %in% {group}",
            "{group} %in% {group}:{column}",
            "{column} * {column} %in% {group}",
        ],
        *["({sum} + {column})^2", "{sum} + offset({number})", "{sum} - {removed}"],
    ],
    "factor": [
        *[
            "{column}",
            "I({number})",
            "{column}",
            "I({number})",
            "I({number})",
            "I({truth})",
        ],
        *["{call}", "{call}", "{basis}", "{category}"],
    ],
    "removed": ["1", "x", "g:h", "(x - 1)", "(z + g)", "offset(z)"],
    "number": [
        *["{variable}", "t", "k", "b", "f", "-{number}", "({number})", "{call}"],
        *["{number} + {number}", "{number} - {operand}", "{operand} * {number}"],
        *["{number} / {positive}", "{variable}^2", "{positive}^-t", "-2^{variable}"],
        *[
            "{whole} %% {divisor}",
            "{whole} %/% {divisor}",
            "{operand} * {whole} %% {divisor}",
        ],
        *["{number} / t %/% 1", "({truth})", "t^2^2", "z**0.5", "{operand} * -t %/% 4"],
    ],
    "operand": ["{constant}", "{variable}", "{number}"],
    "positive": ["z", "t", "2", "(z + t)"],
    "whole": ["t", "k", "-t", "t^2", "10 * t", "(t - k)", "t %% 7", "k * t %/% 2"],
    "divisor": ["3", "k", "-4", "2^2", "5 * 2"],
    "call": [
        *[
            "log({positive})",
            "abs({number})",
            "sqrt({positive})",
            "exp(-abs({number}))",
        ],
        *["ifelse({truth}, {operand}, {operand})", "ifelse(x > 0, {truth}, {operand})"],
        *["ifelse(is.na(q), {operand}, {truth})", "ifelse(m, 1, {operand})"],
        *[
            "pmax({number}, {operand})",
            "pmin({operand}, {number}, 1)",
            "sign({number})",
        ],
        *["floor({variable})", "ceiling({variable})", "round({variable})", "log(z, 2)"],
        *["as.numeric({truth})", "as.numeric({column})", "log1p(z)", "cos(pi * z)"],
    ],
    "truth": [
        *[
            "{variable} > 1",
            "b",
            "f",
            "m > 0",
            "{number} {order} {constant}",
            "is.na({column})",
        ],
        *[
            "({truth}) & ({truth})",
            "({truth}) | ({truth})",
            "{truth} & {truth}",
            "{truth} | {truth}",
        ],
        *["g == 'a'", "q != 'p'", "q > 'p'", "f == TRUE", "is.na({number})", "b == f"],
        *["ifelse({truth}, {truth}, FALSE)", "k & {truth}"],
    ],
    "basis": [
        *[
            "poly(x, 2)",
            "poly(z, 3, raw = TRUE)",
            "poly(x, z, degree = 2)",
            "scale({number})",
        ],
        *[
            "ns(t, knots = {knots})",
            "bs(t, knots = {knots}, degree = 2)",
            "cbind(x, {number})",
        ],
        *[
            "ns(z, df = 3)",
            "bs(x, df = 5)",
            "ns(t, knots = 9, Boundary.knots = c(1, 14) * 2)",
        ],
        *["poly(log(z), 2)", "poly(m, 2, raw = T)", "scale(x, 1, 2)", "I(x - mean(x))"],
    ],
    "knots": [
        *[
            "c(8, 16)",
            "c(3, 7) * 2",
            "c(2, 9) + c(5, 6)",
            "c(c(5, 10), 20)",
            "2^c(3, 4)",
        ],
        *[
            "30 - c(9, 20)",
            "c(20, 30) / 2",
            "-c(-8, -16)",
            "c(8, 16)[1]",
            "c(15, 41) %/% 2",
        ],
    ],
    "category": [
        *[
            "factor(k)",
            "relevel(g, 2)",
            "relevel(g, 'c')",
            "relevel(factor(q), ref = 3)",
        ],
        *["relevel(factor(k), 3)", "relevel(factor(k), '6')", "as.factor({truth})"],
        *[
            "factor(t %% 3)",
            "factor(k, levels = c(8, 4, 6))",
            "factor(g, c('c', 'a', 'b'))",
        ],
        *[
            "cut(t, c(0, {knots}, Inf))",
            "cut(m, c(-Inf, 0, Inf), right = FALSE)",
            "cut(z, 3)",
        ],
        *["ifelse({truth}, 'yes', 'no')", "factor(b, levels = c(TRUE, FALSE))"],
    ],
}
PATSY_GRAMMAR = ALGEBRA | {
    "factor": [
        *[
            "{column}",
            "I({number})",
            "{column}",
            "I({number})",
            "I({truth})",
            "I({lag})",
        ],
        *["I({filler})", "{basis}", "{category}"],
    ],
    "number": [
        *[
            "{variable}",
            "z",
            "({number})",
            "-{number}",
            "{number} + {operand}",
            "{operand} * {number}",
        ],
        *[
            "{number} / z",
            "{variable}**2",
            "2 * t % 3",
            "10 * t // 3",
            "np.log(z)",
            "np.abs({number})",
        ],
        *[
            "{lag}",
            "{filler}",
            "np.where({truth}, {operand}, z)",
            "({truth}).astype(int)",
        ],
        *[
            "np.maximum({number}, 0)",
            "{variable}.clip(0, 2)",
            "t.astype(str).str.len()",
            "(t & 3)",
        ],
    ],
    "operand": ["{constant}", "{variable}", "{number}"],
    "lag": [
        *[
            "x.shift(1)",
            "{variable}.shift(1, fill_value=0)",
            "({number}).shift(-2)",
            "t.cumsum()",
        ],
        *[
            "({number}).diff()",
            "({number}).cumsum()",
            "({number}).rolling(3).mean()",
            "z.pct_change()",
        ],
        *[
            "{variable}.rolling(4, min_periods=1).max()",
            "{variable}.ewm(span=3).mean()",
        ],
        *[
            "{variable}.groupby(g).shift()",
            "z.groupby(h).cumsum()",
            "np.roll(x, 1)",
            "np.cumsum(z)",
        ],
        *[
            "np.arange(len(x))",
            "np.r_[0, np.diff(z)]",
            "(x - x.iloc[0])",
            "np.gradient(z)",
        ],
        *["x.expanding().sum()", "b.cumsum()", "{variable}.cummax()"],
    ],
    "filler": [
        *[
            "m.fillna(0)",
            "m.combine_first({variable})",
            "m.fillna({operand})",
            "m.ffill()",
            "m.bfill()",
        ],
        *[
            "m.interpolate()",
            "np.fmax(m, x)",
            "m.where(m > 0, 0)",
            "m.mask(m.isna(), z)",
        ],
        *[
            "m.add(x, fill_value=0)",
            "np.nan_to_num(m)",
            "m.replace(np.nan, 1)",
            "np.nansum([m, x], axis=0)",
        ],
        *["np.where(np.isnan(m), {operand}, m)", "m.map(zero_if_missing)"],
    ],
    "truth": [
        *[
            "x > 0",
            "b",
            "z {order} 2",
            "t {order} k",
            "({truth}) & ({truth})",
            "({truth}) | ({truth})",
        ],
        *[
            "~({truth})",
            "k.astype(str) == '6'",
            "(k + 1).astype(str) == '7'",
            "m.isna()",
            "q.notna()",
        ],
        *[
            "q.isin(['p', 'r'])",
            "k.map(str) != '4'",
            "t.between(5, 20)",
            "np.isfinite(m)",
            "g == 'a'",
        ],
    ],
    "basis": [
        *["center({number})", "standardize({variable})", "cr(z, df=3)", "cc(x, df=3)"],
        *[
            "bs(z, df=4)",
            "te(cr(x, df=3), cr(z, df=3))",
            "np.column_stack([x, {number}])",
        ],
    ],
    "category": [
        *[
            "C(k)",
            "C(g, Sum)",
            "C(q, Helmert)",
            "C(k, Poly)",
            "C(g, Treatment('b'))",
            "C(k, Treatment(1))",
        ],
        *[
            "C(g, levels=['c', 'a', 'b'])",
            "C(k.astype(str))",
            "C(t // 10)",
            "C(g.shift())",
            "Q('g')",
        ],
        *[
            "C(q.fillna('none'))",
            "C(q.combine_first(h))",
            "C(g + h)",
            "C(b, levels=[True, False])",
        ],
        *["C(h + k.astype(str))", "C(q.ffill())", "g.str.upper()"],
    ],
}


def generate(
    grammar: dict[str, list[str]], rule: str, rng: np.random.Generator, depth: int = 0
) -> str:
    choices = grammar[rule] if depth < 6 else grammar[rule][:2]
    first, *rest = choices[rng.integers(len(choices))].split("{")
    for inner, _, after in (piece.partition("}") for piece in rest):
        first += generate(grammar, inner, rng, depth + 1) + after
    return first


class Matrix(NamedTuple):
    rows: np.ndarray
    offset: np.ndarray
    columns: np.ndarray


def ask_r(texts: list[str], frame: pd.DataFrame) -> dict[str, Matrix]:
    """Return R's answers under names such as "7.R" and "7.full"."""
    answers = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.to_csv(folder / "d.csv", index=False, na_rep="NA")
        spelled = (
            (folder / "d.csv")
            .read_text()
            .replace("True", "TRUE")
            .replace("False", "FALSE")
        )
        (folder / "d.csv").write_text(spelled)
        (folder / "formulas.txt").write_text("\n".join(texts) + "\n")
        (folder / "script").write_text(R_SCRIPT)
        subprocess.run(["Rscript", "script"], cwd=folder, check=True)
        for file in folder.glob("[0-9]*"):
            numbers = np.fromfile(file)
            table = numbers[1:].reshape(-1, int(numbers[0]))
            answers[file.name] = Matrix(table[:, 0], table[:, 1], table[:, 2:])
    return answers


def zero_if_missing(value: float) -> float:
    """A filler of the user's own, which formulas may call."""
    return 0.0 if np.isnan(value) else value


def ask_patsy(text: str, frame: pd.DataFrame) -> Matrix | None:
    # patsy cannot read truth values with gaps, except as a category.
    frame = frame.astype({"f": "category"})
    try:
        _, x = patsy.dmatrices(
            text, frame, patsy.EvalEnvironment([globals()]), return_type="dataframe"
        )
    except Exception:
        return None
    return Matrix(x.index.to_numpy(), np.zeros(len(x)), x.to_numpy())


def ask_us(text: str, frame: pd.DataFrame) -> Matrix:
    design = ms.ols(text, frame).design
    offset = design.offset()
    rows = design.rows.index.to_numpy()
    return Matrix(
        rows, np.zeros(len(rows)) if offset is None else offset, design.matrix()
    )


def rank(columns: np.ndarray) -> int:
    lengths = np.linalg.norm(columns, axis=0)
    is_real = lengths > 1e-12
    return (
        np.linalg.matrix_rank(columns[:, is_real] / lengths[is_real], 1e-9)
        if is_real.any()
        else 0
    )


def agreement(ours: Matrix, theirs: Matrix | None) -> str | None:
    """Return "values" or "span" if the two agree."""
    if theirs is None or not np.array_equal(ours.rows, theirs.rows):
        return None
    if not np.isfinite(theirs.columns).all() or not np.allclose(
        ours.offset, theirs.offset
    ):
        return None
    if ours.columns.shape == theirs.columns.shape:
        is_same = np.isclose(
            ours.columns[:, :, None], theirs.columns[:, None, :], 1e-9, 1e-12
        ).all(axis=0)
        if is_same.any(axis=0).all() and is_same.any(axis=1).all():
            return "values"
    both = np.hstack([ours.columns, theirs.columns])
    return "span" if rank(ours.columns) == rank(theirs.columns) == rank(both) else None


def learns(text: str) -> bool:
    words = (
        "poly(",
        "scale(",
        "df =",
        "df=",
        "mean(x",
        "cut(z",
        "center(",
        "standardize(",
        "s(t,",
    )
    return any(word in text for word in words)


def has_no_rows(matrix: Matrix | None) -> bool:
    return matrix is None or not len(matrix.rows)


def has_constant_factor(text: str, frame: pd.DataFrame) -> bool:
    design = ms.ols(text, frame).design
    return any(
        np.ptp(reader.values(design.rows)) == 0 for reader in design.used_readers
    )


def verdict(
    text: str, ours: Matrix, references: dict[str, Matrix | None], full: Matrix | None
) -> str | None:
    found = {name: agreement(ours, theirs) for name, theirs in references.items()}
    for name in references:
        if found[name] == "values":
            return f"agree with {name}: values"
    # Only a factor's coding, or scale()'s divisor, may explain other values.
    is_coded = ours.columns.shape[1] > 2 or "scale(" in text
    for name in references:
        if found[name] and is_coded:
            return f"agree with {name}: span"
    if agreement(ours, full):
        is_same_rows = references["R"] is not None and np.array_equal(
            ours.rows, references["R"].rows
        )
        return "exempt: " + (
            "patsy codes the factors"
            if is_same_rows
            else "a removed term loses no rows"
        )
    return None


def fault_in_use(text: str, frame: pd.DataFrame, ours: Matrix) -> str | None:
    """Check the other ways in which a formula is evaluated."""
    model = ms.ols(text, frame)
    if agreement(ours, ask_us(model.formula, frame)) != "values":
        return "the reported formula differs"
    design = pickle.loads(pickle.dumps(model)).design
    if not np.allclose(design.matrix(), ours.columns):
        return "pickling changes it"
    for rows in (np.arange(len(frame)), ours.rows[:1], ours.rows[-5:]):
        rows = rows[frame.y.notna().to_numpy()[rows]]
        try:
            predicted = design.matrix(design.read(frame.iloc[rows]))
        except ValueError as error:
            # A dropped row may hold a level that no usable row has.
            is_expected = "depends on the other rows" in str(error) or len(rows) > 5
            if is_expected:
                continue
            return f"prediction fails: {error}"
        is_used = np.isin(rows, ours.rows)
        if not np.allclose(predicted[is_used], ours.columns[np.isin(ours.rows, rows)]):
            return "prediction differs"
        if (
            not design.formula.offsets
            and not np.isnan(predicted[~is_used]).any(axis=1).all()
        ):
            return "a dropped row is predicted"
    return None


def generate_formulas(count: int, rng: np.random.Generator) -> list[str]:
    texts: dict[str, None] = {}
    while len(texts) < count:
        grammar = R_GRAMMAR if rng.random() < 0.6 else PATSY_GRAMMAR
        text = "y ~ " + generate(grammar, "formula", rng)
        texts[text] = None
    return list(texts)


def check(texts: list[str], frame: pd.DataFrame) -> Iterator[str]:
    """Yield the outcome of each formula, and print those that are wrong."""
    from_r = ask_r(texts, frame)
    for number, text in enumerate(texts):
        references = {"R": from_r.get(f"{number}.R"), "patsy": ask_patsy(text, frame)}
        try:
            ours = ask_us(text, frame)
        except ValueError:
            is_valid = any(theirs is not None for theirs in references.values())
            yield "refused by us alone" if is_valid else "refused by all three"
            continue
        outcome = verdict(text, ours, references, from_r.get(f"{number}.full"))
        if outcome is None and learns(text) and len(ours.rows) < len(frame):
            # A lag drops rows even from a complete frame, so only the rows can agree.
            # patsy's own transforms would spread the lag's gap to every row.
            theirs = ask_patsy(re.sub(r"\b(center|standardize)\(", "I(", text), frame)
            if theirs is not None and np.array_equal(ours.rows, theirs.rows):
                outcome = "exempt: transforms learn from the usable rows"
        if (
            outcome is None
            and has_no_rows(references["R"])
            and has_constant_factor(text, frame)
        ):
            outcome = "exempt: R cannot code or scale a constant"
        fault = (
            "no reference agrees"
            if outcome is None
            else fault_in_use(text, frame, ours)
        )
        if fault:
            shapes = {
                name: m and m.columns.shape
                for name, m in {"ours": ours, **references}.items()
            }
            print(f"{text}    # {fault} {shapes}", flush=True)
        yield "wrong" if fault else str(outcome)


def main(count: int = 4000, seed: int = 0) -> None:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    frame = make_frame(rng)
    texts = generate_formulas(count, rng)
    tally = collections.Counter(
        check([text for text in texts if not learns(text)], frame)
    )
    # Our transforms learn after rows are dropped, and the others' before. So formulas
    # that have one are compared on a frame with no gaps.
    complete = frame.dropna().reset_index(drop=True).astype({"f": bool})
    tally.update(check([text for text in texts if learns(text)], complete))
    for outcome, total in sorted(tally.items()):
        print(f"{total:6d}  {outcome}")
    sys.exit(bool(tally["wrong"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
