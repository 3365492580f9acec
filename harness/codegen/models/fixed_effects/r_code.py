"""The R that fits a model with fixest or ivreg, and prints its statistics."""

from collections.abc import Iterable, Iterator

from harness.codegen.r_data import RTableWriter
from harness.codegen.r_statistics import generate_print_statements
from harness.data.code_formatting import format_wrapped_list
from harness.data.r_formatting import format_r_name, format_r_string
from harness.formula.fixed_effects import as_fixed_effects_design
from harness.formula.fixest_terms import FixestTerms
from harness.formula.prepare import PreparedModel
from harness.formula.r_translation import (
    build_r_arguments,
    format_contrasts,
    format_r_formula_call,
    format_r_library_calls,
    format_r_vector,
)
from harness.formula.tree import deparse
from harness.models.kinds.fixed_effects import (
    DEFAULT_SSC,
    FixedEffectsSpec,
    SmallSampleOptions,
)

_SHARED_VALUES = frozendict(
    n="nobs(fit)",
    residuals='unname(resid(fit, "response"))',
    fitted="unname(fitted(fit))",
    sse='sum(w * resid(fit, "response")^2)',
    mse='weighted.mean(resid(fit, "response")^2, w)',
    rmse='sqrt(weighted.mean(resid(fit, "response")^2, w))',
    wald_chisq="wald",
    wald_chisq_p="pchisq(wald, length(gaps), lower.tail = FALSE)",
    wald_f="wald / length(gaps)",
    wald_f_p="pf(wald / length(gaps), length(gaps), test_df, lower.tail = FALSE)",
)
_FIXEST_VALUES = frozendict(
    df_residual="nobs(fit) - fit$nparams",
    residual_mse="deviance(fit) / (nobs(fit) - fit$nparams)",
    sigma="sqrt(deviance(fit) / (nobs(fit) - fit$nparams))",
    deviance="deviance(fit)",
    log_likelihood="c(logLik(fit))",
    aic="AIC(fit)",
    bic="BIC(fit)",
    r_squared='r2(fit, "r2")',
    adj_r_squared='r2(fit, "ar2")',
    within_r_squared='r2(fit, "wr2")',
    fixed_effect_estimates="unlist(fixef(fit, sorted = FALSE, fixef.tol = 1e-11))",
    first_stage_f='sapply(fitstat(fit, "ivf1"), `[[`, "stat")',
    wu_hausman='unlist(fitstat(fit, "wh"))[1]',
    wu_hausman_p='unlist(fitstat(fit, "wh"))[2]',
    sargan='unlist(fitstat(fit, "sargan"))[1]',
    sargan_p='unlist(fitstat(fit, "sargan"))[2]',
)
_WEIGHT_CORRECTIONS = """\
# With weights and instruments, fixest leaves the weights out of one sum of squares.
squares <- (model.matrix(fit, type = "lhs") - fitted(fit))^2
weighted_r2 <- function(type) 1 - (1 - r2(fit, type)) * sum(w * squares) / sum(squares)
errors <- resid(fit)
ratio <- sum((errors - mean(errors))^2) / sum(w * (errors - weighted.mean(errors, w))^2)
unweighted <- unlist(fitstat(fit, "sargan"))
sargan <- nobs(fit) - (nobs(fit) - unweighted[1]) * ratio"""
_WEIGHTED_VALUES = frozendict(
    r_squared='weighted_r2("r2")',
    adj_r_squared='weighted_r2("ar2")',
    within_r_squared='weighted_r2("wr2")',
    sargan="sargan",
    sargan_p="pchisq(sargan, unweighted[3], lower.tail = FALSE)",
)
_IVREG_VALUES = frozendict(
    df_residual="df.residual(fit)",
    residual_mse="iid$sigma^2",
    sigma="iid$sigma",
    r_squared="iid$r.squared",
    adj_r_squared="iid$adj.r.squared",
    first_stage_f='head(iid$diagnostics[, "statistic"], -2)',
    wu_hausman='iid$diagnostics["Wu-Hausman", "statistic"]',
    wu_hausman_p='iid$diagnostics["Wu-Hausman", "p-value"]',
    sargan='iid$diagnostics["Sargan", "statistic"]',
    sargan_p='iid$diagnostics["Sargan", "p-value"]',
)


def _format_ssc(options: SmallSampleOptions) -> str:
    """Return the call of `ssc` with those of `options` that are not its defaults."""
    codes = {
        key: f'"{value}"' if isinstance(value, str) else str(value).upper()
        for key, value in options.items()
        if value != DEFAULT_SSC[key]
    }
    return f"ssc({', '.join(f'{key} = {code}' for key, code in codes.items())})"


def _generate_fixest_lines(prepared: PreparedModel, arguments: dict[str, str]) -> Iterator[str]:
    spec, vcov = FixedEffectsSpec.narrow(prepared.model.spec), prepared.model.vcov
    if subset := arguments.pop("subset", ""):
        arguments = {key: f"with(rows, {code})[selected]" for key, code in arguments.items()}
        yield f"selected <- na.omit(seq_len(nrow(rows))[with(rows, {subset})])"
    else:
        arguments = {key: f"with(rows, {code})" for key, code in arguments.items()}
    for name, coding in prepared.contrasts.items():
        yield f'attr(rows${format_r_name(name)}, "contrasts") <- {format_contrasts(coding)}'
    options = [
        prepared.terms.expanded_formula,
        "rows[selected, , drop = FALSE]" if subset else "rows",
    ]
    options += [f'family = "{spec.family}", glm.tol = 1e-12'] * bool(spec.family)
    options += (f"{key} = {code}" for key, code in arguments.items())
    names = vcov.cluster if vcov else ()
    clusters = " + ".join(map(format_r_name, names))
    # fixest drops the rows whose cluster is missing only if the fit itself is clustered.
    columns = prepared.model.data.get_valid_columns()
    is_clustered = any(columns[name].is_missing().any() for name in names)
    options.append(f"vcov = ~ {clusters}" if is_clustered else 'vcov = "iid"')
    options += [f'fixef.rm = "{spec.fixef_rm}"', "fixef.tol = 1e-11"]
    yield from (
        "library(fixest)",
        "# With its default tolerances, fixest has fewer correct digits.",
    )
    yield format_wrapped_list(f"fit <- {'feglm' if spec.family else 'feols'}(", options, ")", "  ")
    if spec.family:
        yield "# The errors have the weights of the step before the last, so the fit is restarted."
        yield format_wrapped_list(
            "fit <- feglm(", [*options, "etastart = fit$linear.predictors"], ")", "  "
        )
    if is_clustered:
        yield 'fit <- summary(fit, "iid")'
    yield f'iid <- summary(fit, "iid", ssc = {_format_ssc(spec.ssc)})'
    if vcov:
        ssc = _format_ssc(spec.ssc | ({"K.adj": False} if vcov.type == "HC0" else {}))
        yield f"robust <- summary(fit, {f'~ {clusters}' if clusters else '"hetero"'}, ssc = {ssc})"
    shown = "robust" if vcov else "iid"
    yield f"print({shown})"
    if prepared.restrictions is not None:
        yield from (f"covariance <- vcov({shown})", 'test_df <- attr(covariance, "df.t")')


def _generate_ivreg_lines(prepared: PreparedModel, arguments: dict[str, str]) -> Iterator[str]:
    terms, vcov = prepared.terms, prepared.model.vcov
    assert isinstance(terms, FixestTerms)
    start = f"{deparse(terms.variables[0])} ~ "
    exogenous, endogenous, instruments = (
        deparse(each.tree).removeprefix(start)
        for each in (terms.exogenous, terms.endogenous, terms.instruments)
    )
    two_part = f"{start}{exogenous} + ({endogenous}) | {exogenous} + ({instruments})"
    if weights := arguments.get("weights"):  # ivreg would count the rows of weight zero.
        rows = f"seq_len(nrow(rows))[{arguments.get('subset', 'TRUE')}]"
        arguments["subset"] = f"local({{ i <- {rows}; i[!({weights})[i] %in% 0] }})"
    call = format_r_formula_call("fit <- ivreg::ivreg", prepared, {"data": "rows"} | arguments)
    yield call.replace(terms.expanded_formula, two_part, 1)
    yield from ("iid <- summary(fit, diagnostics = TRUE)", "print(iid)")
    covariance = "vcov(fit, complete = FALSE)"
    if vcov:
        clusters = " + ".join(map(format_r_name, vcov.cluster))
        function = f"vcovCL(fit, ~ {clusters}" if clusters else "vcovHC(fit"
        covariance = f'sandwich::{function}, type = "{vcov.type}")'
    yield from (f"covariance <- {covariance}", "test_df <- df.residual(fit)")


def generate_r_lines(
    prepared: PreparedModel, tables: RTableWriter, names: Iterable[str]
) -> Iterator[str]:
    """Yield the R that fits `prepared`, and prints the statistics `names`."""
    model, spec = prepared.model, FixedEffectsSpec.narrow(prepared.model.spec)
    design = as_fixed_effects_design(prepared.design)
    arguments, vectors = build_r_arguments(model, ("weights", "offset", "subset"))
    yield from format_r_library_calls(tables.nodes)
    yield from tables.generate_frame("rows", model.data, {})
    yield from (*(format_r_vector(f"{name} <- ", vector) for name, vector in vectors.items()), "")
    generate_fit = _generate_ivreg_lines if spec.is_ivreg else _generate_fixest_lines
    yield from generate_fit(prepared, arguments)
    yield "w <- fit$weights" if "weights" in arguments else "w <- rep(1, nobs(fit))"
    values = _SHARED_VALUES | (_IVREG_VALUES if spec.is_ivreg else _FIXEST_VALUES)
    if "weights" in arguments and spec.has_instruments and not spec.is_ivreg:
        yield _WEIGHT_CORRECTIONS
        values |= _WEIGHTED_VALUES
    names_code = ", ".join(map(format_r_string, design.endogenous_names))
    values |= {"first_stage_f": f"setNames({values['first_stage_f']}, c({names_code}))"}
    if (restrictions := prepared.restrictions) is not None:
        rows = (f"c({', '.join(map(repr, row))})" for row in restrictions.matrix.tolist())
        yield format_wrapped_list("hypothesis <- rbind(", rows, ")", "  ")
        yield format_wrapped_list(
            "colnames(hypothesis) <- c(", map(format_r_string, design.names), ")", "  "
        )
        yield "hypothesis <- hypothesis[, rownames(covariance), drop = FALSE]"
        null_values = ", ".join(map(repr, restrictions.values.tolist()))
        yield f"gaps <- hypothesis %*% coef(fit)[rownames(covariance)] - c({null_values})"
        yield "wald <- sum(gaps * solve(hypothesis %*% covariance %*% t(hypothesis), gaps))"
    iid, robust = (
        ("coef(iid)", "lmtest::coeftest(fit, covariance)")
        if spec.is_ivreg
        else ("coeftable(iid)", "coeftable(robust)")
    )
    columns = ("std_errors", "t_values", "p_values")
    intervals = f"confint({'fit' if spec.is_ivreg else 'iid'}, level = {model.level})"
    table_code = dict.fromkeys(("coefficients", *columns), f"{iid}[, 1:4, drop = FALSE]")
    table_code |= {f"robust_{name}": f"{robust}[, 2:4, drop = FALSE]" for name in columns}
    table_code |= dict.fromkeys(("conf_low", "conf_high"), intervals)
    statistics = (model.statistics[name] for name in names)
    yield from generate_print_statements(model, statistics, values, table_code, has_fit=False)
