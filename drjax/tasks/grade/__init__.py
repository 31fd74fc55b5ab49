"""The task `grade`: train a grader on the sources, and score it on the targets."""
