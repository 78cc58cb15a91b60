"""File formats. Each turns a range of a file into Arrow tables, and knows nothing of clustering."""
