"""The work of a study: load, split, fit folds × models, evaluate. It returns data and shows nothing."""
