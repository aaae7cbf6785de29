"""The conditions of cluster-autoscaler 1.36, word for word."""

from collections.abc import Sequence

from cluster_adapters.sandbox.autoscaler.model import Condition

_FOUND = "Capacity is found in the cluster"

ACCEPTED = Condition(
    "Accepted", "True", "Accepted", "ProvisioningRequest is accepted by ClusterAutoscaler"
)
PROVISIONED = Condition("Provisioned", "True", "CapacityIsProvisioned", _FOUND)
FOUND = Condition("Provisioned", "True", "CapacityIsFound", _FOUND)
NOT_FOUND = Condition(
    "Provisioned",
    "False",
    "CapacityIsNotFound",
    "Capacity is not found, CA will try to find it later.",
)
GIVEN_UP = Condition("Failed", "True", "CapacityIsNotFound", "CA could not find requested capacity")
BOOKING_EXPIRED = Condition(
    "BookingExpired",
    "True",
    "CapacityReservationTimeExpired",
    "Capacity reservation time is expired",
)


def templates_missing(referenced: int, missing: Sequence[str], *, booked: bool) -> Condition:
    message = (
        f"missing pod templates, {referenced} pod templates were referenced, "
        f"{len(missing)} templates were missing: {','.join(missing)}"
    )
    if booked:
        message = f"Couldn't create pods, err: {message}"
    reason = "FailedToBookCapacity" if booked else "FailedToCreatePods"
    return Condition("Failed", "True", reason, message)
