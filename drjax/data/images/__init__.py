"""From a file to a crop: decoding, the field of view, the cache and copies."""
