"""From arrays to coefficients: fits, estimators and selection."""
