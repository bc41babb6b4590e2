"""Three questions about complexity, on statsmodels' data. Writes quickstart.png."""

import statsmodels.api as sm

import modelsel_sm as ms

print("How curved is spending on food against income?\n")
engel = sm.datasets.engel.load_pandas().data
print(ms.select("log(foodexp) ~ log(income)", engel, ms.Polynomial(max_degree=6)))

print("\nHow many harmonics does the yearly cycle of sea temperature need?\n")
sea = sm.datasets.elnino.load_pandas().data.set_axis(["year", *range(1, 13)], axis=1)
sea = sea.melt("year", var_name="month", value_name="temperature")
print(
    ms.select("temperature ~ month", sea, ms.Trigonometric(max_harmonics=5, period=12))
)

print(
    "\nWhich terms predict a state's murder rate? "
    "(The first search compiles for a few seconds.)\n"
)
states = sm.datasets.statecrime.load_pandas().data
selection = ms.select("murder ~ . - violent", states, ms.BestSubset())
print(selection)
print(selection.best().summary())
selection.plot().figure.savefig("quickstart.png", dpi=120)
