"""The adapters, which learn from a stream of unlabelled photographs. They do no I/O."""
