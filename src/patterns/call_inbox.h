/* A client's reply channel: making it, and removing it and those that killed clients left. */
#ifndef SHMQ_PATTERNS_CALL_INBOX_H
#define SHMQ_PATTERNS_CALL_INBOX_H

#include "patterns/call_protocol.h"

#include <stdatomic.h>

struct inbox {
    shmq_reader *reader;
    shmq_writer *writer;         /* only to hold the reservation that `withdrawn` is in */
    _Atomic uint64_t *withdrawn; /* see call_protocol.h */
    uint32_t withdrawn_at;       /* its offset in the segment */
    struct reply_name name;
};

/* For the client that has this writer on the request channel. options has no default left open. */
int inbox_open(struct inbox *inbox, shmq_writer *requests, const shmq_client_options *options);

/* Also after a failed open. In a forked child it removes nothing. */
void inbox_close(struct inbox *inbox);

/* Remove the reply channels that nobody is attached to, as far as this user may. */
void inbox_remove_orphans(void);

#endif
