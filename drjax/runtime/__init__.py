"""The process and its surroundings: devices, hosts, files, buckets, signals and output."""
