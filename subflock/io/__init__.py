"""Formats, columns, brokers and result folders. Nothing here builds a Beam graph."""
