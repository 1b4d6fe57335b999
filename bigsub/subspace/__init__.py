"""The maths, as pure functions on frozen values. NumPy and SciPy only."""
