"""Which cases each step of scripts/test runs, and in what order."""

import collections
import zlib


def needs_server(case):
    return bool(case.get_closest_marker("servers"))


def is_slow(case):
    return bool(case.get_closest_marker("slow"))


def one_of_each(cases, shift=0):
    """The choice differs from test to test, so that every backend and mode has its turn."""
    tests = collections.defaultdict(list)
    for case in cases:
        tests[case.path, case.originalname].append(case)
    return {group[(zlib.crc32(name.encode()) + shift) % len(group)]
            for (_, name), group in tests.items()}


def packaging(cases):
    """These keep every core busy, so no other test runs beside them."""
    return {case for case in cases if case.get_closest_marker("packaging")}


def others(cases):
    return [case for case in cases if not case.get_closest_marker("packaging")]


def quick(cases):
    return one_of_each((case for case in others(cases)
                        if not is_slow(case) and not needs_server(case)), 1)


def sanitized(cases):
    return one_of_each(case for case in others(cases) if not case.get_closest_marker("unsanitized"))


def ordinary(cases):
    """With sanitized() and packaging(), this is every case."""
    return set(others(cases)) - sanitized(cases) | quick(cases)


PARTS = {part.__name__: part for part in (quick, sanitized, ordinary, packaging)}


def in_running_order(cases):
    """Slow ones go first, so that the workers end together. Servers use CPU even when idle, so
    they start last."""
    return sorted(cases, key=lambda case: (needs_server(case), not is_slow(case)))
