"""The service over HTTP: its API, and the pages that use it."""
