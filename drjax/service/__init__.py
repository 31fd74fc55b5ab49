"""`drjax serve`: from the camera to a signed result, and back into the grader."""
