"""Files to arrays and back: formats, expressions, weights and splits."""
