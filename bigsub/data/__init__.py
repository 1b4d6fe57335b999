"""Rows of any array or store, behind one reader: `dataset.Dataset`."""
