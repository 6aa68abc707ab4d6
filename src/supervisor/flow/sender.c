/* The supervisor's writing end of a wire. */
#include "supervisor/flow/sender.h"

#include "os/error.h"
#include "supervisor/flow/provenance.h"
#include "supervisor/state/failure.h"

#include <stdlib.h>

int sender_open(const struct run *run, struct wire *wire, struct sender **out)
{
    struct sender *sender = *out = calloc(1, sizeof *sender);
    if (!sender)
        return error_from_errno("cannot start the pipeline");
    sender->wire = wire;
    sender->fd = -1;
    shmq_writer_options options = {sizeof options, .lock_wait_ns = WIRE_LOCK_WAIT_NS};
    int rc;
    do
        rc = shmq_writer_open(wire->name, &options, &sender->writer);
    while (wire_opens_again(run, &rc));
    if (rc == SHMQ_OK && (!wire->is_own || stage_is_direct(wire->to)))
        rc = shmq_writer_fd(sender->writer, &sender->fd);
    return rc;
}

bool sender_flush(struct run *run, struct sender *sender)
{
    struct wire *wire = sender->wire;
    if (run_is_aborting(run))
        return false;
    if (sender->count == 0)
        return true;
    size_t sent;
    shmq_item *items = sender->items + sender->next;
    int rc =
        shmq_send_batch(sender->writer, items, sender->count - sender->next, &sent, SHMQ_NOWAIT);
    if (wire->from && wire->to && wire->to->type->is_direct)
        provenance_hand_over(wire->from, items, sent);
    if (sender == run->feeder.sender)
        run->report.inputs += sent;
    sender->next += sent;
    run->moved |= sent > 0;

    wire->is_congested = rc == SHMQ_ETIMEDOUT;
    if (rc == SHMQ_OK)
        sender->next = sender->count = 0;
    else if (rc == SHMQ_EDEADFULL && wire->to)
        run_wake_at(run, wire->to->watch_ns = run->now_ns); /* they are about to be collected */
    else if (rc != SHMQ_ETIMEDOUT)
        run_abort_for_call(run, rc);
    return rc == SHMQ_OK;
}

void sender_close(struct sender *sender, bool finished)
{
    if (sender)
        (finished ? shmq_writer_close : shmq_writer_abandon)(sender->writer);
    free(sender);
}
