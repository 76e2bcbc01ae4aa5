"""Objectives, optimisers, batch sources, and the one training loop that joins them."""

from heplearn.resources import restrain_jax

restrain_jax()
