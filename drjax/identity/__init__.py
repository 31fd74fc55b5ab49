"""Whose photograph it is, of which eye and from which visit."""
