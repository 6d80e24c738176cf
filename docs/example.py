"""Which mix of district traits goes with the pass rate in California's 1998 school tests?"""

from statsmodels.datasets import star98

from invreg import InverseRegression

districts = star98.load_pandas().data
districts["passed"] = districts["NABOVE"] / (districts["NABOVE"] + districts["NBELOW"])

formula = "LOWINC + PERASIAN + PERBLACK + PERHISP + AVSALK ~ poly(passed, 3)"
results = InverseRegression.from_formula(formula, districts).fit()
print(results.summary())
results.plot().savefig("star98.png")
print("Saved the picture as star98.png")
