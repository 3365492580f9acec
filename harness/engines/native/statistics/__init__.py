"""The calculators that several kinds of model share. `calculators` lists them by base class."""
