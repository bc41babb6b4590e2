"""Lines shatter three points in the plane but not four, so their VC dimension is 3."""

import itertools

import modelsel_sm as ms

triangle, square = [(0, 0), (1, 0), (0, 1)], [(0, 0), (1, 0), (1, 1), (0, 1)]
for name, points in (("triangle", triangle), ("square", square)):
    made = {tuple(row) for row in ms.vc.labellings(points).astype(int).tolist()}
    missing = [
        labels
        for labels in itertools.product((0, 1), repeat=len(points))
        if labels not in made
    ]
    print(
        f"The {name} is shattered: {ms.vc.shatters(points)}. "
        f"Lines make {len(made)} labellings, and miss {missing}."
    )

print("\nBeyond the VC dimension, the labellings grow only as a polynomial:")
for count in (3, 4, 6, 10):
    parabola = [(x, x * x) for x in range(count)]
    print(
        f"{count:3} points: {ms.vc.shattering_coefficient(parabola):3} of "
        f"{2**count:4}; Sauer's bound is {ms.vc.growth_bound(count, 3)}"
    )
