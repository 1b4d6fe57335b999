"""Kernel PCA, exact or on landmarks."""
