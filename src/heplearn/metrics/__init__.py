"""Figures of merit for events with signed weights, and their statistical errors.

A figure that the events cannot define, such as an AUC with no signal, is NaN.
"""

from heplearn.metrics.classification import (
    accuracy,
    calibration_curve,
    confusion_matrix,
    log_loss,
    separation,
)
from heplearn.metrics.regression import bias, response_profile, rmse
from heplearn.metrics.roc import auc, auc_error, background_rejection, roc_curve, signal_efficiency
from heplearn.metrics.significance import asimov_significance, best_cut, cut_scan
from heplearn.metrics.two_sample import jensen_shannon, ks_test
from heplearn.metrics.weighted import Estimate, effective_size, weighted_mean, weighted_quantile

__all__ = [
    "Estimate",
    "accuracy",
    "asimov_significance",
    "auc",
    "auc_error",
    "background_rejection",
    "best_cut",
    "bias",
    "calibration_curve",
    "confusion_matrix",
    "cut_scan",
    "effective_size",
    "jensen_shannon",
    "ks_test",
    "log_loss",
    "response_profile",
    "rmse",
    "roc_curve",
    "separation",
    "signal_efficiency",
    "weighted_mean",
    "weighted_quantile",
]
