"""Objectives, optimisers, batch sources, and the one training loop that joins them."""
