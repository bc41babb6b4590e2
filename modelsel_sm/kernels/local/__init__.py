"""The local search, which finds good subsets of any size but proves nothing."""
