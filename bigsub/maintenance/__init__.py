"""Forgetting, relabelling, rolling back, cleaning, verifying and describing."""
