"""Runs tasks in order under a memory budget. No other package knows a Dask scheduler."""
