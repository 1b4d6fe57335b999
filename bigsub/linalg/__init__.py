"""The update, merge, sweep and certificate that methods share, as functions on frozen values."""
