"""Rerun every figure of Cherkassky and Ma (2003), and write the manual's page.

Usage: python examples/paper_reproduced.py [--runs 2000] [--out docs]
"""

import argparse
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt

import modelsel_sm as ms

NAMES = {"aic_fixed": "AIC", "bic_fixed": "BIC", "vc_bound": "SRM", "oracle": "oracle"}

INTRODUCTION = """\
# The paper reproduced

Cherkassky and Ma, "Comparison of Model Selection for Regression", Neural Computation
15(7), 2003, argue by simulation that the VC bound (SRM) chooses as well as BIC and
better than AIC. `ms.paper.figure("1a").plot()` reruns a panel with the paper's 100
samples. This page uses {runs:,}, and `python examples/paper_reproduced.py` writes it.

Risk is the mean squared distance from the noise-free target on fresh inputs. Boxes are
marked at 5, 25, 50, 75 and 95%. AIC and BIC get the true σ², or 0.001 where there is no
noise. We compare with the findings that the paper's text states, not with its drawings.

## Readings that we had to choose

- k runs from 2 to n, on unscaled inputs, and a training point is its own neighbour. At
  k = 1 the training error is 0 and equation 3.4 leaves the bound finite, so SRM would
  always pick it.
- Equation 3.2 prints cos(ix) on [0, 1], which is numerically singular by 15 terms. We
  use cos(πix).
- Equations 3.1 and 3.2 print the constant twice. It counts once.
- The largest model is not stated. We stop at 20 coefficients, the most for which the
  bound is finite at n = 30. Where no test size is stated, it is that of the
  neighbouring experiment.
"""

# Panels, heading, the paper's finding, and ours at the default number of runs.
FINDINGS = [
    (
        ["1a", "1b"],
        "Figure 1: polynomials",
        "SRM and BIC beat AIC at n = 30, and all are alike at n = 100.",
        "The same. AIC's loss at n = 30 is mostly in its tail.",
    ),
    (
        ["2a", "2b"],
        "Figure 2: cosines",
        "SRM and BIC beat AIC.",
        "The same, although at σ = 0.2 SRM's median is level with AIC's and only its "
        "tail is better.",
    ),
    (
        ["3a", "3b"],
        "Figure 3: k-NN in one dimension",
        "All are alike, with a slight edge for SRM and BIC, and SRM picks simpler "
        "models.",
        "All are alike. In 3a there is no edge: AIC is level with the others.",
    ),
    (
        ["4"],
        "Figure 4: k-NN with d = n/k",
        "AIC is best, and all three are worse than in 3a.",
        "AIC is best, but it is hardly worse than in 3a. Only BIC and SRM lose.",
    ),
    (
        ["5a", "5b"],
        "Figure 5: k-NN in two dimensions",
        "SRM and BIC beat AIC.",
        "The same.",
    ),
    (
        ["6a", "6b", "7"],
        "Figures 6 and 7: k-NN in 20 dimensions",
        "SRM is best, because AIC and BIC overfit.",
        "The same. AIC and BIC take the smallest k on offer.",
    ),
    (
        ["8a", "8b", "9"],
        "Figures 8 and 9: subsets for a step",
        "All are alike without noise, and SRM is worst with it. There is no "
        "overfitting.",
        "With noise the medians are alike, and SRM's deficit is in the upper quartile. "
        "Without noise SRM is slightly ahead, so there is a little overfitting.",
    ),
    (
        ["10"],
        "Figure 10: subsets for a linear target",
        "SRM and BIC beat AIC.",
        "The same.",
    ),
]

DISPUTE = """\
## The experiment that the paper disputes

The Elements of Statistical Learning (2nd edition, section 7.9.1) reports mixed results
for SRM. `ms.paper.elements` runs its regression set-up: n = 80, 20 uniform inputs, no
noise, a step in x₁ for k-NN and a step in the sum of ten inputs for best subset. There
d = n/k, and σ comes from the least restrictive model. We let k run from 5 to 50. Risk
is 100·(chosen − best)/(worst − best). On these terms our runs favour AIC: it has the
lowest median on both, and SRM is last for k-NN.
"""


def section(result, name, folder):
    """Save the picture, and return its Markdown with the figures behind it."""
    result.plot().figure.savefig(folder / "generated" / f"paper-{name}.png", dpi=70)
    plt.close("all")
    if isinstance(result, ms.Study):
        rows = result.summary().itertuples()
        caption = "Median risk: " + ", ".join(
            f"{NAMES[r.criterion]} {r.q50:.3g}" for r in rows
        )
    else:
        caption = f"Figure {name}, one sample: {ms.paper.FIGURES[name].title}"
    return f"![Panel {name}](generated/paper-{name}.png)\n\n{caption}.\n"


def page(runs, folder):
    parts = [INTRODUCTION.format(runs=runs)]
    for names, heading, theirs, ours in FINDINGS:
        parts += [
            f"## {heading}\n",
            textwrap.fill(f"**The paper:** {theirs} **Ours:** {ours}", 100) + "\n",
        ]
        parts += [
            section(ms.paper.figure(name, runs=runs), name, folder) for name in names
        ]
    parts.append(DISPUTE)
    parts += [
        section(ms.paper.elements(name, runs=runs), name, folder)
        for name in ("knn", "subset")
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    (options.out / "generated").mkdir(parents=True, exist_ok=True)
    (options.out / "paper.md").write_text(
        page(options.runs, options.out), encoding="utf-8"
    )
