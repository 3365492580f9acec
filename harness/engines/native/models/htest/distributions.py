"""Continuous distributions in ball arithmetic. Each tail keeps its relative accuracy."""

from itertools import count
from typing import NamedTuple

from flint import arb, ctx
from scipy import special

from harness.engines.native.linalg.balls import ONE, ZERO

NAN, HALF = arb.nan(), arb(0.5)
TOLERANCE = arb(2.0**-100)  # relative, of an iteration
_MAX_FLINT_SHAPE = 5000  # above this, FLINT's incomplete beta function can be slow


class Tails(NamedTuple):
    """The probabilities of a statistic at most, and at least, the observed one."""

    lower: arb
    upper: arb

    def select(self, alternative: str) -> arb:
        """Return the p-value for `alternative`. A two-sided one doubles the smaller tail."""
        if alternative == "two.sided":
            return ONE.min(2 * self.lower.min(self.upper))
        return self.lower if alternative == "less" else self.upper


def to_decimal_ball(value: float) -> arb:
    """Return the shortest decimal that rounds to `value`."""
    return arb(repr(float(value)))


def divide(numerator: arb, denominator: arb) -> arb:
    """Return the quotient; for a `denominator` of zero, a signed infinity or NaN, as in R."""
    if not (denominator.is_finite() and denominator.contains(0)):
        return numerator / denominator
    return arb.pos_inf() if numerator > 0 else arb.neg_inf() if numerator < 0 else NAN


def _get_limiting_tails(statistic: arb) -> Tails:
    if statistic > 0 or statistic < 0:
        return Tails(ONE, ZERO) if statistic > 0 else Tails(ZERO, ONE)
    return Tails(NAN, NAN)


def compute_normal_tails(z: arb) -> Tails:
    """Return the tails of the standard normal distribution at `z`."""
    if not z.is_finite():
        return _get_limiting_tails(z)
    scaled = z / arb(2).sqrt()
    return Tails((-scaled).erfc() / 2, scaled.erfc() / 2)


def compute_normal_critical_value(alpha: arb) -> arb:
    """Return the z whose upper tail is `alpha`."""
    return (2 * alpha).erfcinv() * arb(2).sqrt()


def compute_chi_squared_p_value(statistic: arb, df: int) -> arb:
    """Return the upper tail of the chi-squared distribution with `df` at `statistic`."""
    if not statistic.is_finite():
        return _get_limiting_tails(statistic).upper
    if statistic.contains(0):
        return ONE
    for precision in (ctx.prec << doubling for doubling in range(12)):
        with ctx.workprec(precision):
            p_value = (statistic.mid() / 2).gamma_upper(arb(df) / 2, regularized=1)
        if p_value.rel_accuracy_bits() > 80:
            return p_value
    raise ArithmeticError(f"the chi-squared tail at {statistic} with {df} df did not converge")


def _compute_beta_kernel(odds: arb, a: arb, b: arb) -> arb:
    """Return x^a (1 - x)^b / B(a, b), where `odds` is x / (1 - x)."""
    log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()
    return (a * odds.log() - (a + b) * odds.log1p() - log_beta).exp()


def compute_beta_tails(odds: arb, a: arb, b: arb) -> Tails:
    """Return the tails of Beta(`a`, `b`) at the x for which x / (1 - x) is `odds`.

    Unless FLINT gives the smaller tail accurately, it evaluates that tail's continued fraction
    (DLMF 8.17.22), which takes about sqrt(a + b) steps at most.
    """
    if not odds.is_finite():
        return _get_limiting_tails(odds)
    if odds.contains(0):
        return Tails(ZERO, ONE)
    if odds > (a + 1) / (b + 1) * (1 + TOLERANCE):
        return Tails(*reversed(compute_beta_tails(1 / odds, b, a)))
    x = odds / (1 + odds)
    # For a moderate t statistic, the fraction converges slowly and FLINT quickly.
    if b == HALF and a < _MAX_FLINT_SHAPE and x > 0.75 and a < 8 * odds:
        with ctx.workprec(160):
            lower = x.beta_lower(a, b, regularized=1)
        if lower.rel_accuracy_bits() > 100:
            return Tails(lower, 1 - lower)
    fraction, forward, backward = ONE, ONE, ZERO
    for step in count(1):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x
        term /= (a + step - 1) * (a + step)
        # The recurrence is stable, but radii would grow at each step, so midpoints are kept.
        forward, backward = (1 + term / forward).mid(), (1 / (1 + term * backward)).mid()
        fraction *= forward * backward
        if step % 2 and not abs(forward * backward - 1) > TOLERANCE:
            break
    lower = _compute_beta_kernel(odds, a, b) / (a * fraction)
    return Tails(lower, 1 - lower)


def solve_beta_odds(alpha: arb, a: arb, b: arb) -> arb:
    """Return x / (1 - x) for the x at which the lower tail of Beta(`a`, `b`) is `alpha`."""
    p, first, second = float(alpha), float(a), float(b)
    if not (a.is_finite() and b.is_finite()):
        return NAN
    odds = arb(special.betaincinv(first, second, p)) / special.betainccinv(second, first, p)
    for _ in range(50):  # Newton's method in the log odds
        step = (compute_beta_tails(odds, a, b).lower - alpha) / _compute_beta_kernel(odds, a, b)
        odds = (odds * (-step).exp()).mid()
        if step * step < TOLERANCE / 2**-20:
            return odds
    raise ArithmeticError(f"the {p} quantile of Beta({first}, {second}) did not converge")


def compute_f_tails(f: arb, numerator_df: arb, denominator_df: arb) -> Tails:
    """Return the tails of the F distribution at `f`."""
    if not f.is_finite():
        return _get_limiting_tails(f)
    odds = f * numerator_df / denominator_df
    return compute_beta_tails(odds, numerator_df / 2, denominator_df / 2)


def compute_t_tails(t: arb, df: arb) -> Tails:
    """Return the tails of Student's distribution with `df` at `t`."""
    if not t.is_finite():
        return _get_limiting_tails(t)
    outer = compute_f_tails(t * t, ONE, df).upper / 2
    return Tails(outer, 1 - outer) if t < 0 else Tails(1 - outer, outer)


def compute_t_critical_value(alpha: arb, df: arb) -> arb:
    """Return the t whose upper tail with `df` is `alpha`."""
    if not alpha < HALF:
        return -compute_t_critical_value(1 - alpha, df) if alpha > HALF else ZERO
    return (df / solve_beta_odds(2 * alpha, df / 2, HALF)).sqrt()
