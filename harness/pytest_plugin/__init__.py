"""The part of the pytest plug-in that `pytest_r_parity` imports only when a run needs it."""
