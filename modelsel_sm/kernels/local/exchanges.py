"""The moves by which a term gets into a subset that holds some of its rivals.

It comes in with its margins, and all those rivals go out. Say that h is about a + b,
and a rival of both. Then {h, x} exchanges to {a, x}, and with a second newcomer to
{a, b, x}. Single steps could not get there by way of good subsets.
"""

from modelsel_sm.kernels.local.sweeping import Swept
from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.kernels.subsets.workspace import U
from modelsel_sm.support.arrays import BoolArray, IntArray


@inner
def withhold_rivals(swept: Swept, rivals: BoolArray, widths: IntArray) -> None:
    """Leave the subset's rivals no columns to add, so that plain moves skip them."""
    for held in range(len(rivals)):
        for term in range(len(rivals) if swept.is_in[U(held)] else 0):
            if rivals[U(held), U(term)]:
                widths[U(term)] = 0


@inner
def mark_exchange(
    swept: Swept,
    needs: BoolArray,
    rivals: BoolArray,
    first: int,
    second: int,
    members: BoolArray,
) -> None:
    """Mark the subset that two newcomers make. They may be one and the same."""
    for term in range(len(members)):
        is_needed = needs[U(first), U(term)] | needs[U(second), U(term)]
        is_brought = is_needed | (term == first) | (term == second)
        is_ousted = rivals[U(first), U(term)] | rivals[U(second), U(term)]
        members[U(term)] = is_brought | (swept.is_in[U(term)] and not is_ousted)


@inner
def list_changes(swept: Swept, members: BoolArray, columns: IntArray) -> int:
    """List the columns that would leave, and then those that could enter."""
    count = 0
    for is_entering in (False, True):
        for term in range(len(members)):
            if members[U(term)] != is_entering:
                continue
            for column in range(swept.starts[U(term)], swept.starts[U(term + 1)]):
                if swept.is_swept[U(column)] != is_entering:
                    columns[U(count)] = column
                    count += 1
    return count
