from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from ctxgc.engine.cached_property import cached_property


def test_two_instances_compute_at_the_same_time_and_once_each():
    both_inside = Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def place(self):
            return both_inside.wait()

    pair = [Slow(), Slow()]
    with ThreadPoolExecutor(2) as pool:
        places = list(pool.map(lambda each: each.place, pair))

    assert sorted(places) == [0, 1]
    assert [each.place for each in pair] == places
