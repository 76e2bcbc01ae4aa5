"""Networks as pure functions of a batch of arrays.

A network is an Equinox module called as `net(x, noise)`, where `noise` is None except in training.
Parameters start as NumPy arrays, because each JAX operation outside a compiled function compiles apart.
"""

from heplearn.resources import restrain_jax

restrain_jax()
