"""R's usual plots of a fit. They import matplotlib, which nothing else here needs."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

from harness.codegen.helpers import Fit, Values
from harness.codegen.helpers.diagnostics import influence, weighted
from harness.codegen.helpers.fitting import is_glm


def plot_fitted_line(fit: Fit, x: Values) -> None:
    """Plot the response and the fitted values against the predictor `x`, a column of the data."""
    import matplotlib.pyplot as plt

    x = x.loc[fit.fittedvalues.index]
    order = np.argsort(x.to_numpy())
    axes = plt.figure().add_subplot()
    axes.scatter(x, fit.model.endog, facecolors="none", edgecolors="black")
    axes.plot(x.iloc[order], fit.fittedvalues.iloc[order], color="red")
    axes.set_xlabel(x.name, parse_math=False)
    axes.set_ylabel(fit.model.endog_names, parse_math=False)
    plt.show()


def compute_diagnostic_panels(fit: Fit) -> Values:
    """The title and the two axes of each panel of R's plot(fit), by its number in `which`."""
    measures, fitted = influence(fit), fit.fittedvalues
    hat, cook = measures["hat"], measures["cook.d"]
    errors = np.sqrt(fit.scale * (1 - hat).where(cook.notna()))
    pearson = weighted(fit)[1] / errors
    ordered = np.sort((fit.resid_deviance / errors if is_glm(fit) else pearson).dropna())
    shift = 3 / 8 if len(ordered) <= 10 else 1 / 2
    levels = (np.arange(1, len(ordered) + 1) - shift) / (len(ordered) + 1 - 2 * shift)
    if is_glm(fit):  # R uses the link's scale, Pearson residuals and a half-normal Q-Q plot.
        fitted, residuals = fit.family.link(fit.mu), weighted(fit)[1]
        ordered, levels = np.sort(abs(ordered)), (1 + levels) / 2
    else:
        residuals = fit.resid
    root = np.sqrt(abs(pearson))
    return {
        1: ("Residuals vs Fitted", {"Fitted values": fitted, "Residuals": residuals}),
        2: ("Q-Q Residuals", {"Quantiles": stats.norm.ppf(levels), "Std. residuals": ordered}),
        3: ("Scale-Location", {"Fitted values": fitted, "sqrt(|Std. residuals|)": root}),
        4: ("Cook's distance", {"Row": np.arange(len(cook)), "Cook's distance": cook}),
        5: ("Residuals vs Leverage", {"Leverage": hat, "Std. residuals": pearson}),
        6: (
            "Cook's distance vs Leverage",
            {"h / (1 - h)": hat / (1 - hat), "Cook's distance": cook},
        ),
    }


def plot_diagnostics(fit: Fit, which: Values = (1, 2, 3, 5)) -> None:
    """R's plot(fit), with the panels `which`."""
    import matplotlib.pyplot as plt

    panels, column_count = compute_diagnostic_panels(fit), min(len(which), 2)
    row_count = (len(which) + 1) // 2
    figure = plt.figure(figsize=(4.5 * column_count, 4 * row_count), layout="constrained")
    for index, number in enumerate(which, 1):
        title, columns = panels[number]
        points = pd.DataFrame({name: np.asarray(each) for name, each in columns.items()}).dropna()
        x, y = (points[name] for name in columns)
        axes = figure.add_subplot(row_count, column_count, index)
        axes.set(title=title, xlabel=x.name, ylabel=y.name)
        axes.scatter(x, y, facecolors="none", edgecolors="black")
        if number == 2:
            axes.axline((0, 0), slope=1, color="gray", linestyle=":")
        elif number != 4 and x.round(10).nunique() > 3:
            curve = sm.nonparametric.lowess(y, x, delta=0.01 * np.ptp(x))
            axes.plot(curve[:, 0], curve[:, 1], color="red")
    plt.show()
