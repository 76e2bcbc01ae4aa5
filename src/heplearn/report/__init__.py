"""Shows results: as words, as tables, as plots, and as one self-contained page."""
