"""The keys and presets of each task."""
