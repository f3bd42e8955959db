"""Which requests an emulator fails, and how."""

import dataclasses
import enum
import threading


class Fault(str, enum.Enum):
    REFUSED = "refused"  # the connection is reset, and nothing runs
    THROTTLED = "429"
    UNAUTHORIZED = "401"
    BAD_GATEWAY = "502"  # an HTML page, and nothing runs
    LOST = "lost"  # it runs, and then the connection is reset
    CUT = "cut"  # it runs, and half of the reply is sent
    STALLED = "stalled"  # nothing runs and nothing is sent, until the client or the rule goes
    LATE = "late"  # the connection is reset at once, and it runs a moment later


@dataclasses.dataclass(eq=False)
class Rule:
    fault: object
    kinds: tuple
    first: int
    times: float
    when: object
    seen: int = 0
    hits: int = 0


class FaultPlan:
    def __init__(self):
        self._lock = threading.Lock()
        self._rules = []

    def add(self, fault, kind=None, nth=None, times=None, when=None):
        """Fails every request from now on, or the `nth` (from 1), or `times` of them.

        `fault` is a Fault, its value, or a function from a Request to the Response to give
        instead. `kind` (one or several) and `when` (a test of the Request) narrow what counts.
        The rule that it returns counts its `hits`.
        """
        kinds = (kind,) if isinstance(kind, str) else tuple(kind or ())
        rule = Rule(fault if callable(fault) else Fault(fault), kinds, nth or 1,
                    times or (1 if nth else float("inf")), when)
        with self._lock:
            self._rules.append(rule)
        return rule

    def remove(self, rule):
        with self._lock:
            self._rules.remove(rule)

    def clear(self):
        with self._lock:
            self._rules.clear()

    def __contains__(self, rule):
        return rule in self._rules

    def match(self, request):
        """Counts the request, and returns the first rule that fails it, or None."""
        with self._lock:
            rules = [rule for rule in self._rules
                     if (not rule.kinds or request.kind in rule.kinds)
                     and (rule.when is None or rule.when(request))]
            for rule in rules:
                rule.seen += 1
            for rule in rules:
                if rule.seen >= rule.first and rule.hits < rule.times:
                    rule.hits += 1
                    return rule
        return None
