"""Two calls of which one needs the other, a map, and a race."""

import anagrammer


def square(x: int) -> int:
    return x * x


with anagrammer.Executor() as pool:
    first = pool.options(mem="200M", retries=1).submit(square, 3)
    second = pool.submit(square, first)
    print(second.result())
    print(list(pool.map(square, range(10))))
    print(pool.race(lambda x: x if x * x == 1369 else None, range(100)))
