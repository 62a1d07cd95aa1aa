"""When a delivery is tried again."""

DELAYS_S = (10, 30, 120, 600, 3600, 6 * 3600)
AUDIT_DELAY_S = 5
FREE_CUT_OFFS = 20  # past these the delivery itself is the likely cause, so they count as failures


def delay_s(failures: int) -> int:
    return DELAYS_S[min(failures, len(DELAYS_S)) - 1]
