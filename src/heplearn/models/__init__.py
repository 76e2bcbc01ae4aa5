"""scikit-learn estimators, a file for each family."""
