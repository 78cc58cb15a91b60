"""The stream on one machine: a plain loop that polls, decodes, clusters and saves."""
