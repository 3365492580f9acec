"""What a user writes today: PyYAML + smf.ols + rpy2's pandas bridge, on a directory of cases."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rpy2.robjects as ro
import statsmodels.api as sm
import statsmodels.formula.api as smf
import yaml
from rpy2.robjects import pandas2ri

r_fit = ro.r("""function(f, d) { m <- lm(as.formula(f), d); s <- summary(m)
  c(mean(resid(m)^2), s$sigma^2, s$r.squared, s$adj.r.squared, s$fstatistic[1], AIC(m), BIC(m),
    mean((resid(m) / (1 - hatvalues(m)))^2), coef(s), confint(m), anova(m)[["Sum Sq"]]) }""")

for path in sorted(Path(sys.argv[1]).glob("*.yaml")):
    case = yaml.load(path.read_text(), yaml.CSafeLoader)
    data = case["data"]
    frame = pd.read_csv(path.parent / data) if isinstance(data, str) else pd.DataFrame(data)
    m = smf.ols(case["formula"], frame).fit()
    leverage = m.get_influence().hat_matrix_diag
    python = np.r_[
        np.mean(m.resid**2), m.mse_resid, m.rsquared, m.rsquared_adj, m.fvalue, m.aic + 2,
        m.bic + np.log(m.nobs), np.mean((m.resid / (1 - leverage)) ** 2), m.params, m.bse,
        m.tvalues, m.pvalues, m.conf_int().to_numpy().T.ravel(), sm.stats.anova_lm(m)["sum_sq"],
    ]  # fmt: skip
    with (ro.default_converter + pandas2ri.converter).context():
        r = np.array(r_fit(case["formula"], frame))
    np.testing.assert_allclose(python, r, atol=5e-5, rtol=1e-9)
    X, y = m.model.exog, m.model.endog
    sse = np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2)
    np.testing.assert_allclose([sse / len(y), sse / m.df_resid], r[:2], atol=5e-5)
