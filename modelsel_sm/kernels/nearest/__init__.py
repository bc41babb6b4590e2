"""The compiled search for nearest neighbours. Importing its modules loads numba.

Indices go through ``np.uintp`` in the innermost loops, which spares numba the test for
a negative one.
"""
