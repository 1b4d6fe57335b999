"""Eigenfaces. The other methods build on its summaries."""
