"""Plans runs, hands them to workers and absorbs the results in order."""
