"""The formula language: from text to terms, and from a variable's code to values."""
