"""What runs a grader for screening. `opening` gives the engine that a user's name stands for."""
