/* A reader's handle. */
#ifndef SHMQ_STREAM_READER_H
#define SHMQ_STREAM_READER_H

#include "stream/handle.h"
#include "stream/state.h"

struct shmq_stream_reader {
    struct stream_handle handle;
    struct stream_subscription *subscription;
    _Atomic uint64_t *mark; /* its own, of the subscription's */
    uint64_t next_id;       /* follows the latest message that it got */
    uint64_t plain_end;     /* ids from next_id up to here may take the short path */
    uint64_t unacked_id;    /* its copy of the cursor */
    uint64_t moves;         /* how often it has been placed, to tell a stale message */
    uint64_t missed;        /* just before its latest receive */
    uint64_t kept_id;       /* the oldest id when it was placed */
    uint64_t repeats_end;   /* earlier readers got ids up to here */
    int64_t audited_ns;     /* when it last made sure that a message is not simply damaged */
    shmq_stream_slow slow;
    unsigned char *copies; /* NULL for a blocking reader, which reads in place */
    size_t copies_bytes;
};

extern const struct waiter_ops stream_reader_ops;

#endif
