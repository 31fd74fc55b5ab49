"""Scores of grades against labels, with their intervals."""
