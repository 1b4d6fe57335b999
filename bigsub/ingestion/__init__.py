"""Sources into a store: labels, decoding and alignment."""
