import csv
import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import statsmodels.api as sm

from invreg import InverseRegression, SlicedInverseRegression
from invreg.summary import coefficient_panel


def test_what_the_summary_says(mussels):
    gap = pd.concat([mussels, mussels[:2].assign(W=np.nan)])
    res = InverseRegression.from_formula("L + W + S ~ poly(M, 2)", gap).fit()
    text = " ".join(str(res.summary()).split())
    for part in (
        "Formula: L + W + S ~ poly(M, 2) Predictors: L, W, S Response: M",
        "No. Observations: 201",
        "Dropped (missing): 2",
        "Rank: 2 No. Predictors: 3 Dimension: 1",
        f"0.1195 24.023 2 0.000 {res.dimension_test('robust')['pvalue'][1]:.3f}",
        "W 0.9757",
        "The forward fit needs only d = 1",
    ):
        assert part in text
    assert res.dimension == res.refine().dimension
    assert "d = 2 against" not in text


def test_two_hundred_predictors_fit_on_a_page():
    x = np.random.default_rng(0).normal(size=(1500, 200))
    lines = str(SlicedInverseRegression(x[:, 150] + x[:, 3] / 2, x).fit().summary()).splitlines()
    assert len(lines) < 60
    assert max(map(len, lines)) == 78
    assert [line.split()[0] for line in lines if line.startswith("x")][:2] == ["x151", "x4"]


def test_names_stay_text(shells):
    names = ["</td><script>x</script>", '=SUM(A1,"b")', r"\input{a}_$%"]
    x = shells[["L", "W", "S"]].set_axis(names, axis=1)
    summary = SlicedInverseRegression(shells.M, x).fit().summary()
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(summary._repr_html_())
    assert "script" not in tags
    assert set(names) <= {text.strip() for text in texts}
    first_cells = [row[0] for row in csv.reader(io.StringIO(summary.as_csv())) if row]
    assert {names[0], "'" + names[1], names[2]} <= set(first_cells)
    assert r"\input" not in summary.as_latex()
    assert r"\textbackslash{}input\{a\}\_\$\%" in summary.as_latex()


def test_the_table_of_coefficients_reads_as_statsmodels_does(shells):
    ols = sm.OLS(shells.M, shells[["L", "W", "S"]]).fit()
    errors = ols.bse.mask(ols.bse.index == "W")
    figures = errors, ols.conf_int(0.1), 0.1, ols.pvalues, "t"
    panel = coefficient_panel("", ols.params.index, {"coef": ols.params}, *figures)
    headers, *rows = ols.summary(alpha=0.1).tables[1].data
    assert panel.headers == headers
    assert panel.rows[1][1:3] == ("", "")
    ours, theirs = [panel.rows[0], panel.rows[2]], [rows[0][1:], rows[2][1:]]
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), atol=6e-4)
