"""Fits a grader to a new site from a few labels. Here alone a target's grades are learned from."""
