"""The search for the built-in grader's recipe: `python -m benchmarks.search --help`."""
