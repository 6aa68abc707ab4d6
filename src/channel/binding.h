/* What a language binding that is built with the library needs beyond the public header. */
#ifndef SHMQ_CHANNEL_BINDING_H
#define SHMQ_CHANNEL_BINDING_H

#include <shmq/shmq.h>

struct mapping {
    void *base;
    size_t bytes;
};

/* Closing the handle will now leave its segment mapped, for the caller to unmap afterwards. */
struct mapping binding_take_reader_mapping(shmq_reader *r);
struct mapping binding_take_writer_mapping(shmq_writer *w);

/* After a receive timed out: whether one that waits for ever would have given up (shmq_recv()). */
bool binding_held_up(const shmq_reader *r);

#endif
