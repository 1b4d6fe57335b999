"""Fisherfaces and ICDCA."""
