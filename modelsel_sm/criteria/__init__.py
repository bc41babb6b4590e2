"""Criteria turn a path into scores.

Beside ``name`` and ``score``, a criterion may have:

``needs``
    The names that a path must offer. See ``registry.NEEDS``.
``units``
    Criteria in the same units share a panel of the plot. The default is its own name.
``log_weights(path, values)``
    Makes ``average`` possible. With ``is_likelihood``, the weights cover unlisted
    subsets too.
``is_resampling``
    Lets an interpolating candidate compete, and allows ``rule="one_se"``.
``per_row``
    Columns, such as groups, to carry along with the rows.
"""
