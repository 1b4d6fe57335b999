"""Users' files, turned into arrays."""
