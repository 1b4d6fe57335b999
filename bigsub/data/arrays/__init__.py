"""Arrays in files, read where they lie."""
