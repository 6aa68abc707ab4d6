/* What a language binding that is built with the library needs beyond the public header. */
#ifndef SHMQ_CHANNEL_BINDING_H
#define SHMQ_CHANNEL_BINDING_H

#include <shmq/shmq.h>

struct mapping {
    void *base;
    size_t bytes;
};

/* Where the handle's segment is mapped, until it is closed. */
struct mapping binding_reader_mapping(shmq_reader *r);
struct mapping binding_writer_mapping(shmq_writer *w);

/* After a call that left its descriptor to wait for it: show that nobody will call again. */
void binding_reader_stop_waiting(shmq_reader *r);
void binding_writer_stop_waiting(shmq_writer *w);

/* After a receive timed out: whether one that waits for ever would have given up (shmq_recv()). */
bool binding_held_up(const shmq_reader *r);

#endif
