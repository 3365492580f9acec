"""Runs an R tutorial, writes a case for each fit, and verifies each result that it prints.

`pipeline` runs these steps. `source_parser` extracts the code, and `r_process` executes it under
the R package in `rpackage`, which reports each fit and matches each printed number to a statistic.
`fit_translator`, `case_builder` and the kind's module in `models` turn those reports into case
files. Once the cases and any `batches` are verified, R replays the script's arithmetic on the
reference values, using its own formulas for what packages computed.
`output_verifier` then verifies each result, `stale_output` compares every output with the
document's, and `statuses` combines the two. `events` defines what R reports.
"""
