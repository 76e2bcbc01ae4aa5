"""Toys with known answers, against which every error and every p-value is held.

A new figure joins `figures.FIGURES`, and a new test joins `pvalues.TESTS`. tests/test_coverage.py and
tests/test_levels.py run a few toys of each, and benchmarks/coverage.py runs many.
"""
