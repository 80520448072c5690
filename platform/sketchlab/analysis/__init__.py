"""Comparisons, verdicts, search results and progress: pure functions of the record."""
