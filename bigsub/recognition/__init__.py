"""Galleries, search, thresholds and evaluation."""
