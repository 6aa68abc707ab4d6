/*
 * Prints messages as records, and has each acked only once stdout has taken all of it.
 *
 * Every batch is settled before the next receive, so an end is always the real one. Whatever is
 * unwritten at an exit is left unacked, for the next reader.
 */
#ifndef TOOLS_PRINTER_H
#define TOOLS_PRINTER_H

#include <shmq/shmq.h>

#include "common/records.h"

enum {
    PRINTER_BATCH_MAX = 1024,
    /* What a receive returns in place of an exit code. */
    PRINTER_RECEIVED = -1,
    PRINTER_NOTHING_YET = -2,
};

struct printer {
    /* Get up to `wanted` messages into `batch`, set `held`, and wait no longer than wait_ns. An
     * exit code ends the printing. */
    int (*receive)(struct printer *printer, int64_t wait_ns);
    /* Ack the first count of the batch, which is at least 1. Returns an exit code. */
    int (*ack)(struct printer *printer, size_t count);
    const char *name;   /* of what the batch came from */
    uint64_t wanted;    /* messages still to print */
    int64_t timeout_ns; /* for each receive */
    /* If it has on_progress, each receive first waits until stdout has room. */
    struct record_writer output;
    bool slow; /* stdout was slow to take the latest batch */
    size_t held;
    shmq_msg batch[PRINTER_BATCH_MAX];
};

/*
 * For an ack: how many to take next, where the latest batch was limited to `limit`. Batches grow up
 * to max while stdout keeps up. Behind a slow one they would hold messages that others need.
 */
size_t printer_next_limit(const struct printer *printer, size_t limit, size_t max);

/* Returns the exit code, having reported any failure except EXIT_TIMED_OUT. */
int printer_run(struct printer *printer);

#endif
