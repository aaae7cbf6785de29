"""Says of each figure whether it meets its target."""

import logging
import operator

import structlog

_COMPARE = {"<=": operator.le, ">=": operator.ge}


def judge(figures):
    """Each is a name, a value, `<=` or `>=`, and a bound. Returns the exit status."""
    met = [_COMPARE[relation](value, bound) for _, value, relation, bound in figures]
    for (name, value, relation, bound), ok in zip(figures, met, strict=True):
        print(f"{'met ' if ok else 'MISS'}  {name}: {value:.2f}, target {relation} {bound}")
    return int(not all(met))


def silence_logs():
    """The benchmark's own watches complain when their servers are taken down."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
