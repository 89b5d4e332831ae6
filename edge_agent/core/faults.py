"""Reasons for a null value that more than one package must recognise. Any other text is a reason too."""

BUS_DOWN = "bus down"  # the bus has its own alarm, so its signals raise none. A control's own word may follow
NO_REPLY = "no reply"
UNCONFIRMED = "reply not trusted"
DAMAGED = "damaged reply"
ODD_REPLY = "odd reply"  # followed by what is odd about it
BUSY = "device busy"
GATEWAY_NO_REPLY = "no reply through the gateway"
EXPIRED = "expired"
OUT_OF_RANGE = "outside the valid range"
NOT_A_NUMBER = "not a number"
NO_READING = "no reading yet"
FROZEN = "frozen"
SPIKE = "spike"
COLLAPSED = "probe lost: it fell to 0 or below in one poll"
JUMP = "jump, not yet confirmed"  # a source that finds this in its reading afterwards should read again
OVER_RANGE, UNDER_RANGE = "over range", "under range"  # beyond what the instrument can measure
LOOP_HIGH = "loop fault: over 21 mA"
UNKNOWN_STATE = "not one of its states"

# Trouble on the line, which the next poll often cures.
PASSING = frozenset({NO_REPLY, UNCONFIRMED, DAMAGED, BUSY, GATEWAY_NO_REPLY})
