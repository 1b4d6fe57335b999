"""Parses arguments, shows progress and prints."""
