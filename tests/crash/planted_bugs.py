"""Show that the sweeps catch bugs: plant each in a copy of the library, and see a sweep fail.

usage: planted_bugs.py COMPILER SOURCE_DIR TEST_PROGRAM_DIR LIBRARY_OBJECT...

A bug replaces one piece of text in one source file. That file is compiled again, and linked with
the objects of the real library. When the source changes under a bug, change the bug to match.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SKIPPED = 77
FAILED_TRIAL = re.compile(r"(before instruction \d+ of \d+).*\nERROR: (.*): a trial failed")


class Bug(NamedTuple):
    title: str
    file: str
    right: str
    wrong: str
    program: str
    test: str


def swapped(first, second):
    """The `right` and `wrong` of a bug that changes the order of two lines."""
    return f"{first} {second}", f"{second}\n{first}"


# Shows that a copy fails for its bug, and not for being a copy.
NO_BUG = Bug("none", "channel/recovery/repair.c", "totals_settle(ch);", "totals_settle(ch);",
             "receiving", "receive_again")

BUGS = [
    Bug("repair does not count the last commit", "channel/recovery/repair.c",
        "count_last_commit(ch);", "", "sending", "send_in_slot"),
    Bug("repair does not settle a counted change", "channel/recovery/repair.c",
        "totals_settle(ch);", "", "receiving", "receive_again"),
    Bug("repair does not rebuild the order", "channel/recovery/repair.c",
        "order_rebuild(ch, &queued);", "", "receiving", "receive_batch"),
    Bug("repair does not rebuild the arena", "channel/recovery/repair.c",
        "rc = arena_rebuild(ch, &extents);", "", "sending", "send_in_fragmented_arena"),
    Bug("a dead holder's lock is not marked dirty", "os/lock.c",
        "store_release(&lock->dirty, 1);", "", "sending", "send_in_slot"),
    Bug("a total changes with no intent", "channel/state/totals.c",
        "store_release(&readers->intent.total, total);", "", "sending", "drop_oldest"),
    Bug("a reservation is marked after it is made", "channel/api/reserve.c",
        "slot_reserve(&h->ch, &h->owner, storage.index, storage.word);",
        "word_next(storage.word, SLOT_RESERVED, 0, h->owner.index, 0);\n"
        "store_release((_Atomic uint64_t *)&h->ch.slots[storage.index].word, word);\n"
        "owner_hold(&h->owner, storage.index);", "sending", "reserve_memory"),
    Bug("a completion is set before its error", "channel/state/end.c",
        "copy_text_whole(ch->shared->error, error,",
        "store_release(&ch->shared->status.end, error ? END_ERROR : END_NORMAL);\n"
        "copy_text_whole(ch->shared->error, error,", "ending", "complete_with_error"),
    Bug("a record is freed before what it holds", "channel/recovery/reap.c",
        "uint64_t held = 0;",
        "uint64_t held = 0;\n"
        "change_counted(ch, &record->word, word, 0, crashed ? TOTAL_CRASHES : TOTAL_NONE);",
        "recovering", "reap_last_delivery"),
    Bug("a withdrawal overwrites the take of an offer", "channel/api/rendezvous.c",
        "slot_withdraw(&h->ch, buffer->slot_, &buffer->receipt_)",
        "h->ch.slots[buffer->slot_].word == buffer->receipt_ &&\n"
        "(*(_Atomic uint64_t *)&h->ch.slots[buffer->slot_].word = buffer->receipt_ =\n"
        "word_next(buffer->receipt_, SLOT_RESERVED, 0, h->owner.index, 0))",
        "sending", "offer_withdrawn"),
    Bug("a sleep is not cut into slices", "channel/wait/handle.c",
        ".slice_ns = 2 * h->ch.table.period_ns,", ".slice_ns = NEVER / 2,", "receiving",
        "ack_message"),
    Bug("a descriptor waits for a stopped peer's signal", "wait/pollable.c",
        "!waiter->ops->plainly_blocked(waiter, b)", "false", "receiving", "nack_message"),
    Bug("a forward's record outlasts a commit that was never made",
        "channel/state/provenance.c",
        "store_release(&ch->forwards[i].result_id, 0);", ";", "forwarding", "forward_small"),
    Bug("a forward's record is freed before its ack", "channel/api/forward.c",
        "int acked = shmq_ack(a->r, input);",
        "if (a->record) forward_record_free(a->record, a->result_id);\n"
        "int acked = shmq_ack(a->r, input);", "forwarding", "forward_small"),
    Bug("repair does not admit the rest of a group", "channel/state/provenance.c",
        "keep_promise(ch);", "", "forwarding", "forward_in_place"),
    Bug("repair leaves a producer's count open", "channel/state/provenance.c",
        "producer_end(&ch->producers[i], admitted);", ";", "forwarding", "send_as_producer"),
    Bug("a payload's move commits before its copy", "channel/index/fragments.c",
        *swapped("memcpy(ch->arena + to * GRANULE_BYTES, bytes, size);",
                 "slot_move(ch, index, word, (uint32_t)to);"),
        "scheduling", "send_after_moving_payloads"),
    Bug("a semaphore unlocks between counting and taking", "patterns/acquire.c",
        "l->held += request->weight;",
        "lock_release(&l->shared->lock, &l->segment);\n"
        "object_lock(&l->shared->lock, &l->segment, 0, NULL);\n"
        "l->held += request->weight;", "semaphore", "acquire_slots"),
    Bug("a topic's end counts as spread too soon", "patterns/topic_segment.c",
        "struct failure failure = {.rc = SHMQ_OK};",
        "struct failure failure = {.rc = SHMQ_OK};\nstore_release(&t->shared->end_spread, 1);",
        "topics", "complete_topic"),
    Bug("a stream's joiner does not make the writer look again", "stream/state.c",
        "atomic_fetch_or(&s->header->oldest, OLDEST_RESCAN) >> 1", "log_oldest_id(s)",
        "stream_writing", "send_freeing_and_wrapping"),
    Bug("a stream's writer frees with a test and a store", "stream/state.c",
        "atomic_compare_exchange_strong(&s->header->oldest, &scan, id << 1)",
        "s->header->oldest == scan && (s->header->oldest = id << 1)",
        "stream_writing", "send_freeing_and_wrapping"),
    Bug("a stream's message is committed before it is copied", "stream/writer.c",
        *swapped("copy_payload(payload, data, size);", "commit_entry(w, entry);"),
        "stream_writing", "send_by_the_short_path"),
    Bug("a stream's writer does not catch the head up", "stream/turn.c",
        "state_catch_up(&w->handle.stream, span->next);", ";",
        "stream_writing", "send_after_a_death_in_a_send"),
    Bug("a commit that came after a stream's end succeeds", "stream/writer.c",
        "w->room.id <= *end_id", "true", "stream_writing", "send_copy"),
    Bug("a dead writer keeps its reservation in a stream", "stream/turn.c",
        "!state_own(s)", "true", "stream_writing", "reserve_and_commit"),
    Bug("a skipping reader keeps a copy that was overwritten", "stream/receive.c",
        "was_overtaken(r, first_id) ||", "", "stream_reading", "receive_copies"),
    Bug("a stream's short path does not mark a delivery", "stream/receive.c",
        "state_deliver(r->mark, id + 1);", "", "stream_reading", "receive_in_place"),
    Bug("a subscription is active before it has a cursor", "stream/state.c",
        "store_release(&subscription->cursor, id); word |=",
        "participant_enter(&s->subscriptions, index, word | SUBSCRIPTION_ACTIVE |\n"
        "(name ? SUBSCRIPTION_DURABLE : 0), getpid());\n"
        "store_release(&subscription->cursor, id);\nword |=",
        "stream_reading", "subscribe_and_open"),
]


def planted(bug, text):
    """The text with the bug in it. Spaces and line breaks in bug.right match any others."""
    pattern = r"\s+".join(map(re.escape, bug.right.split()))
    text, count = re.subn(pattern, lambda _: bug.wrong, text)
    if count != 1:
        sys.exit(f'"{bug.title}": src/{bug.file} has "{bug.right}" {count} times, not once')
    return text


def sweep_with(bug, compiler, root, programs, *objects):
    others = [path for path in objects if not path.endswith(f"/{bug.file}.o")]
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "planted.c")
        source.write_text(planted(bug, Path(root, "src", bug.file).read_text()))
        library = Path(scratch, "planted.so")
        subprocess.run(
            [compiler, "-O2", "-w", "-shared", "-fPIC", "-fno-plt", "-fvisibility=hidden",
             "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", f"-I{root}/include", f"-I{root}/src",
             f"-Wl,--version-script={root}/src/libshmq.map", source, *others, "-lbsd", "-lmd",
             "-o", library], check=True)
        return subprocess.run(
            [Path(programs, f"crash_{bug.program}")],
            env={**os.environ, "LD_PRELOAD": str(library), "SHMQ_TEST_FILTER": bug.test},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


def main(arguments):
    control = sweep_with(NO_BUG, *arguments)
    if control.returncode != 0:
        print(control.stdout)
        return SKIPPED if control.returncode == SKIPPED else 1

    missed = 0
    for bug in BUGS:
        output = sweep_with(bug, *arguments).stdout
        caught = FAILED_TRIAL.search(output)
        print(f"{bug.title}: " + (f"caught by {caught[2]}, {caught[1]}" if caught else
                                  f"MISSED\n{output}"), flush=True)
        missed += not caught
    print(f"{len(BUGS) - missed} of {len(BUGS)} planted bugs were caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
