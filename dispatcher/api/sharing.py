"""How queues share quota: preemption, fair sharing and the choice among flavors."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from dispatcher.api.base import Duration, Model, Quantity

Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class BorrowWithinCohort(Model):
    """Whether a job that has to borrow may preempt other borrowers."""

    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Priority | None = None
    """Jobs of a higher priority than this are spared."""


class PreemptionPolicy(Model):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    """Which jobs of its own queue a job may preempt."""
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    """Which jobs of borrowing queues a job may preempt to get its own quota or its fair share."""
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()
    minimum_run_time: Duration = 0.0
    """This queue's jobs are not preempted until they have run for this long."""


class Search(StrEnum):
    MAY_STOP = "MayStopSearch"
    TRY_NEXT = "TryNextFlavor"


class FlavorFungibility(Model):
    """Whether to try the next flavor before borrowing or preempting in this one."""

    when_can_borrow: Search = Search.MAY_STOP
    when_can_preempt: Search = Search.TRY_NEXT
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None
    """Decides when every flavor takes one or the other. Default: BorrowingOverPreemption."""


class FairSharing(Model):
    weight: Quantity = "1"
    """With twice the weight, twice as much may be borrowed. 0 always comes last."""


class FairSharingStatus(Model):
    weighted_share: int
    """Thousandths of the lendable quota borrowed in the dominant resource, over the weight."""


class FairStrategy(StrEnum):
    FINAL_SHARE = "LessThanOrEqualToFinalShare"
    INITIAL_SHARE = "LessThanInitialShare"


class Sharing(Model):
    """Rules for a whole tree of cohorts."""

    mode: Literal["Classic", "Fair"] | None = None
    """Default: Fair if any queue or cohort in the tree sets fairSharing."""
    preemption_strategies: list[FairStrategy] = Field(
        default=list(FairStrategy), min_length=1, max_length=2
    )
    """Under fair sharing, the tests that a victim must pass one of, tried in this order."""
    compare_priorities: bool = True
    """False: jobs of different queues are admitted by age, whatever their priorities."""
