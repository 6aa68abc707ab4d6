/* A callback's results: kept until it has succeeded, and then sent as one step with the ack. */
#ifndef SHMQ_SUPERVISOR_EMITTER_H
#define SHMQ_SUPERVISOR_EMITTER_H

#include "os/bytes.h"

#include <shmq/shmq.h>

/* Set the first two fields and zero the rest. Until emitter_begin(), it sends each result at once.
 */
struct emitter {
    shmq_writer *writer;
    bool is_own; /* the writer's channel is the run's, whose dead letters are soon collected */
    bool keeps;
    struct bytes items; /* shmq_item[], with only their sizes set */
    struct bytes data;  /* their bytes, one after another */
};

/* Before each message. It forgets what a failed attempt had kept. */
void emitter_begin(struct emitter *emitter, bool can_forward);

/* These two return an SHMQ_E* code. */
int emitter_add(struct emitter *emitter, const void *data, size_t size);

/* Send what is kept, and ack the input. */
int emitter_finish(struct emitter *emitter, shmq_reader *reader, const shmq_msg *input);

#endif
