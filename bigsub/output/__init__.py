"""Features, exports, pictures and the report."""
