"""The counterpart of by_hand.py for GLMs: smf.glm beside R's glm, on a directory of cases.

Each side makes one fit, with a tolerance tight enough for the two to agree.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rpy2.robjects as ro
import statsmodels.api as sm
import statsmodels.formula.api as smf
import yaml
from rpy2.robjects import pandas2ri

FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    'Gamma(link = "log")': sm.families.Gamma(sm.families.links.Log()),
}

r_fit = ro.r("""function(f, family, d) {
  m <- glm(as.formula(f), eval(str2lang(family)), d, epsilon = 1e-14, maxit = 100); s <- summary(m)
  c(mean(resid(m, "response")^2), m$deviance / m$df.residual, m$deviance, m$null.deviance,
    s$dispersion, coef(s), confint.default(m), AIC(m)) }""")

for path in sorted(Path(sys.argv[1]).glob("*.yaml")):
    case = yaml.load(path.read_text(), yaml.CSafeLoader)
    data, family = case["data"], FAMILIES[case["family"]]
    frame = pd.read_csv(path.parent / data) if isinstance(data, str) else pd.DataFrame(data)
    is_gamma = isinstance(family, sm.families.Gamma)
    m = smf.glm(case["formula"], frame, family=family).fit(tol=1e-12, use_t=is_gamma)
    margin = 1.959963984540054 * m.bse
    aic = m.aic
    if is_gamma:  # R takes the likelihood at deviance / n, and counts that as a parameter.
        aic = 2 * (
            len(m.params) + 1 - family.loglike(m.model.endog, m.mu, scale=m.deviance / m.nobs)
        )
    python = np.r_[
        np.mean(m.resid_response**2), m.deviance / m.df_resid, m.deviance, m.null_deviance, m.scale,
        m.params, m.bse, m.tvalues, m.pvalues, m.params - margin, m.params + margin, aic,
    ]  # fmt: skip
    with (ro.default_converter + pandas2ri.converter).context():
        r = np.array(r_fit(case["formula"], case["family"], frame))
    np.testing.assert_allclose(python, r, atol=5e-5, rtol=1e-9)
