"""Replies that are whole but break the standard: what is odd about one, and whether its data is certain even so.

One such reply proves nothing, since it may be another client's or the remains of two. The master reads a unit's odd
replies only once several in a row have had the same quirk.
"""

from typing import NamedTuple

from edge_agent.modbus.framing import Frame, Tcp
from edge_agent.modbus.pdu import EXCEPTION, SERVER_UNITS, Read, could_answer, reply_size

MOST_PAD_BYTES = 4


class OddReply(NamedTuple):
    quirk: str  # the same words whichever read it answers, if it has a `pdu`
    pdu: bytes | None  # in the standard's form; None if the data cannot be used


class _Quirk(NamedTuple):
    text: str
    harmless: bool


def examine_serial(read: Read, frame: Frame, only_unit: bool) -> OddReply | None:
    """`only_unit`: no other unit is asked on this link."""
    findings, pdu = _examine_pdu(read, frame.pdu, most_pad=0)
    if frame.unit != read.unit:
        findings.append(_Quirk(f"it comes from unit {frame.unit}", only_unit and read.unit == 255))
    return _odd_reply(findings, pdu)


def examine_tcp(read: Read, sent_id: int, data: bytes, only_unit: bool, known: str) -> OddReply | None:
    """`known` is the unit's quirk so far, which decides where an id has two explanations."""
    reply_id, protocol, length, unit = Tcp.HEADER.unpack_from(data)
    pdu = data[Tcp.HEADER.size :]
    if len(pdu) < length - 1 == reply_size(pdu):
        return None  # the rest is lost, or still to come
    findings, standard = _examine_pdu(read, pdu, MOST_PAD_BYTES)
    if reply_id != sent_id:
        explanations = _explain_id(sent_id, reply_id)
        findings.append(next((each for each in explanations if each.text in known), explanations[0]))
    if protocol:
        findings.append(_Quirk(f"its protocol id is {protocol}", True))
    if length != len(pdu) + 1:
        findings.append(_Quirk("its length field is wrong", True))
    if unit != read.unit:
        # With several units, a gateway could be passing on one's late reply as another's.
        harmless = only_unit and (unit in SERVER_UNITS or read.unit in SERVER_UNITS)
        findings.append(_Quirk(f"it comes from unit {unit}", harmless))
    return _odd_reply(findings, standard)


def _explain_id(sent: int, received: int) -> list[_Quirk]:
    high, low = divmod(sent, 256)
    rules = (
        (low * 256 + high, _Quirk("its transaction id has its bytes swapped", True)),
        ((sent + 1) % 0x10000, _Quirk("its transaction id is one ahead", True)),
        (low, _Quirk("its transaction id lacks the high byte", True)),
        ((sent - 1) % 0x10000, _Quirk("its transaction id is that of the request before", False)),
        (received, _Quirk(f"its transaction id is {received}, not the request's", True)),
    )
    return [finding for expected, finding in rules if expected == received]


def _examine_pdu(read: Read, pdu: bytes, most_pad: int) -> tuple[list[_Quirk], bytes]:
    """What is odd, and the PDU as the standard would have it."""
    function, size = shape = read.shape
    if pdu[0] & ~EXCEPTION != function:
        return [_Quirk(f"it has function {pdu[0] & ~EXCEPTION}, where {function} was asked for", False)], pdu
    end = 2 if pdu[0] & EXCEPTION else 2 + size
    if could_answer(pdu, shape) and 0 <= (pad := len(pdu) - end) <= most_pad:
        return [_Quirk(f"it has {pad} byte{'s' * (pad > 1)} of padding", True)] if pad else [], pdu[:end]
    if pdu[:3] == bytes((function, 0, size)) and len(pdu) == 3 + size:
        return [_Quirk("its byte count takes two bytes", True)], shape + pdu[3:]
    if pdu[:2] == bytes((function, size // 2)) and function >= 3 and len(pdu) == 2 + size:
        return [_Quirk("it counts registers instead of bytes", True)], shape + pdu[2:]
    if pdu[0] == function and len(pdu) == 2 + pdu[1]:
        return [_Quirk(f"it has {pdu[1]} bytes of data, where {size} were asked for", False)], pdu
    return [_Quirk("its length does not fit the request", False)], pdu


def _odd_reply(findings: list[_Quirk], pdu: bytes) -> OddReply | None:
    if not findings:
        return None
    return OddReply("; ".join(each.text for each in findings), pdu if all(each.harmless for each in findings) else None)
