"""The elastic net on groups of columns. Every matrix here has a column to each row."""
