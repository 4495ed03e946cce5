"""Random forest baselines: training, cross-validation and prediction."""
