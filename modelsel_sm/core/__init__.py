"""What structures and criteria meet in: a sample, a path, and a path's abilities."""
