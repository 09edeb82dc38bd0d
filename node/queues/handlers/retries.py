"""Makes an SDK's retry of a call get the first answer, rather than apply a second time."""

import msgspec

from quorumq.node.queues.commands import Call, Receive, subject_of
from quorumq.node.queues.handlers import receiving
from quorumq.node.queues.replies import Done, Leased, Published, Received, Reply, Results
from quorumq.node.queues.rows import Lease
from quorumq.node.queues.state.queue_state import QueueState

_STORED_AS_THEY_ARE = (Done, Results, Published)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[int, Done | Results | Published | Leased]).decode


def earlier_answer(state: QueueState, call: Call) -> Done | Results | Published | Received | None:
    """The answer to another attempt of this call, if it still stands. Changes nothing."""
    if not call.id or not (stored := state.answers.get(call.id)):
        return None
    attempt, answer = _decode(stored)
    # A pasted `curl` line repeats its attempt number, and is meant as a new call. libcurl's resend
    # on a dead connection looks the same, so it applies twice, which at-least-once allows.
    if call.attempt and call.attempt == attempt:
        return None
    if not isinstance(answer, Leased):
        return answer
    queue = state.queues.get(call.command.queue)
    if queue and (messages := receiving.still_leased(queue, answer, state.time.now_ms)):
        return Received(queue.id, messages)
    return None


def note_repeat(state: QueueState, call: Call, answer: Reply) -> None:
    """Keep the answer for another window, and keep its messages from being taken back."""
    state.answers.put(call.id, state.answers.get(call.id) or b"", subject_of(call.command))
    if not isinstance(answer, Received):
        return
    for message in answer.messages:
        if message.lease is Lease.FRESH:
            message.lease = Lease.REPEATED
            state.tracker.change(message)
    if state.version >= 2:
        assert isinstance(call.command, Receive)
        receiving.renew(state, state.queues[call.command.queue], call.command, answer.messages)


def remember(state: QueueState, call: Call, reply: Reply) -> None:
    """Refusals and empty receives changed nothing, so their retries can start afresh."""
    if type(reply) in _STORED_AS_THEY_ARE:  # it is slow to find that a struct is no instance
        answer = _encode((call.attempt, reply))
    elif isinstance(reply, Received) and reply.messages:
        answer = _encode((call.attempt, receiving.leased(reply.messages)))
    else:
        return
    state.answers.put(call.id, answer, subject_of(call.command))
