"""Check an installed invreg that has only its required packages. `.ci/release` runs this."""

from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import invreg

assert "site-packages" in invreg.__file__
assert files("invreg").joinpath("py.typed").is_file()
assert not any(map(find_spec, ("matplotlib", "sklearn", "dask", "tqdm")))

shells = invreg.datasets.simulate_mussels(200, rng=0)
reduction = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
assert "Dimension:" in str(reduction.summary())

seo = invreg.datasets.load_seo()
curve = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo, added="w").fit()
assert "No. Observations:" in str(curve.summary())
curve.ares_path().to_html("ares.html")
assert "<script" in Path("ares.html").read_text(encoding="utf-8")

try:
    reduction.plot()
except ImportError as error:
    assert "[plot]" in str(error)
else:
    raise AssertionError("drew a picture without matplotlib")
print("installed copy works")
