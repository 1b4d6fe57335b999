"""The commit log, stores and models: immutable Zarr groups behind numbered records."""
