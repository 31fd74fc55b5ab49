"""The task `sweep`: methods by targets by seeds, in one table."""
