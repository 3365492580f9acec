"""The placeholders that templates of generated R and Python code interpolate."""

from enum import Enum


class Placeholder(Enum):
    """A part of generated code that is bound later. Its value is the default code for it."""

    FIT = "fit"  # the fitted model
    VERSUS = "other"  # the fit of the case's `versus`
    DATA = "rows"  # a data frame
    SUBSET = "subset"  # a data frame of row indices
    OBSERVED = "y"  # the response of each scored row
    PREDICTED = "predicted"  # the predicted mean of each scored row
    WEIGHTS = "w"  # the weight of each scored row; ones if the case has no weights
    WEIGHTS_ARGUMENT = ""  # Python only: `, weights=...`, or empty if the case has no weights


FIT = Placeholder.FIT
VERSUS = Placeholder.VERSUS
DATA = Placeholder.DATA
SUBSET = Placeholder.SUBSET
OBSERVED = Placeholder.OBSERVED
PREDICTED = Placeholder.PREDICTED
WEIGHTS = Placeholder.WEIGHTS
WEIGHTS_ARGUMENT = Placeholder.WEIGHTS_ARGUMENT
