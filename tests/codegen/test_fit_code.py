"""`matches_reference`, by which `export` omits code that does not give R's value."""

import numpy as np

from harness.codegen.fit_code import matches_reference
from harness.statistics.catalogue import STATISTICS
from harness.statistics.quantity import ReferenceQuantity


def test_matches_reference_distinguishes_tiny_p_values():
    reference = ReferenceQuantity(STATISTICS["f_p_value"], np.array([2.06e-51]))
    assert matches_reference(2.0600001e-51, reference, 6)
    assert not matches_reference(1.9e-62, reference, 6)
