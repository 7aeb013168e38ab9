"""Makes argv[1] functions, and runs each for about a millisecond."""

import sys

made = {}
for number in range(int(sys.argv[1])):
    source = f"def made_{number}():\n    for _ in range(80_000): pass"
    exec(compile(source, "/srv/shop/made.py", "exec"), made)  # noqa: S102 - Making code is the point.
    made[f"made_{number}"]()
