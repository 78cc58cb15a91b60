"""From an Arrow table to a block: which columns are used, and how their values become numbers."""
