"""From photographs and their grades to one outcome for each visit: refer, clear or retake."""
