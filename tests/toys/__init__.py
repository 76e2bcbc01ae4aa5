"""Toys with known answers, against which every error and every p-value is held.

A new figure joins `figures.FIGURES`, a new test `pvalues.TESTS`, and a new alarm of the verdict `alarms.ALARMS`.
tests/test_coverage.py and tests/test_levels.py run a few toys of each, and benchmarks/error_coverage.py runs many.
"""
