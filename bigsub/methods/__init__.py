"""A package for each method, behind the protocol `method.Method`."""
