"""Victims under fair sharing: from whoever has borrowed the most, while that evens things out."""

import itertools
from collections.abc import Iterator

from dispatcher.api.sharing import FairStrategy
from dispatcher.core.quota.asks import Holding
from dispatcher.core.quota.candidates import Candidates
from dispatcher.core.quota.tree import Node
from dispatcher.core.quota.trial import Trial
from dispatcher.core.quota.usage import Usage


def fair_victims(candidates: Candidates, usage: Usage) -> list[Holding] | None:
    with Trial(candidates, usage) as trial:
        if not trial.take_until_it_fits(_in_order(trial)):
            return None
        # Sparing a victim changes the shares that justified the others.
        rivals = [victim for victim in trial.victims if victim.queue != trial.queue.name]
        return trial.victims if all(_is_still_fair(trial, victim) for victim in rivals) else None


def _in_order(trial: Trial) -> Iterator[Holding]:
    """Each is chosen by the shares as they are once the one before it has been taken."""
    strategies = trial.queue.sharing.preemption_strategies
    own = iter(trial.candidates.own)
    while True:
        rivals = list(_rivals(trial)) if trial.others_could_help else []
        fair = (
            holding
            for strategy in strategies
            for ours, theirs in rivals
            for holding in _holdings_under(trial, theirs)
            if _evens_out(trial, strategy, holding, ours, theirs)
        )
        holding = next(fair, None) or next(own, None)
        if holding is None:
            return
        yield holding


def _rivals(trial: Trial) -> Iterator[tuple[int, Node]]:
    """From the top of the tree down: our side's share with the job, and each side above that."""
    book, shares = trial.book, _shares_with_job(trial)
    levels = list(zip(shares, itertools.pairwise(trial.queue.path), strict=False))
    for ours, (side, cohort) in reversed(levels):
        richer = [node for node in book.borrowers(cohort, trial.wanted) if book.share(node) > ours]
        yield from ((ours, node) for node in _richest_first(trial, richer) if node is not side)


def _holdings_under(trial: Trial, node: Node) -> Iterator[Holding]:
    if node.is_queue:
        for holding in trial.candidates.of(node, trial.candidates.reclaim_limit):
            if holding not in trial.victims and trial.would_help(holding):
                yield holding
    else:
        for child in _richest_first(trial, list(trial.book.borrowers(node, trial.wanted))):
            yield from _holdings_under(trial, child)


def _richest_first(trial: Trial, nodes: list[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (-trial.book.share(node), node.name))


def _shares_with_job(trial: Trial) -> list[int]:
    trial.book.add(trial.queue, trial.usage)
    shares = [trial.book.share(node) for node in trial.queue.path]
    trial.book.remove(trial.queue, trial.usage)
    return shares


def _evens_out(
    trial: Trial, strategy: FairStrategy, holding: Holding, ours: int, theirs: Node
) -> bool:
    """For a side whose share, with the holding, is above ours."""
    if strategy is FairStrategy.INITIAL_SHARE:
        return True
    trial.take_out(holding)
    final = trial.book.share(theirs)
    trial.put_back(holding)
    return ours <= final


def _is_still_fair(trial: Trial, victim: Holding) -> bool:
    level, theirs = trial.candidates.sides(trial.candidates.accounts.tree.queue(victim.queue))
    ours = _shares_with_job(trial)[level]
    trial.put_back(victim)
    fair = ours < trial.book.share(theirs) and any(
        _evens_out(trial, strategy, victim, ours, theirs)
        for strategy in trial.queue.sharing.preemption_strategies
    )
    trial.take_out(victim)
    return fair and not trial.could_be_reclaimed_for(victim)
