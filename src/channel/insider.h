/* What topics and the Python package need beyond the public header. */
#ifndef SHMQ_CHANNEL_INSIDER_H
#define SHMQ_CHANNEL_INSIDER_H

#include <shmq/shmq.h>

struct mapping {
    void *base;
    size_t bytes;
};

/* Where the handle's segment is mapped, until it is closed. */
struct mapping insider_reader_mapping(shmq_reader *r);
struct mapping insider_writer_mapping(shmq_writer *w);

/* After a call that left its descriptor to wait for it: show that nobody will call again. */
void insider_reader_stop_waiting(shmq_reader *r);
void insider_writer_stop_waiting(shmq_writer *w);

/* After a receive timed out: whether one that waits for ever would have given up (shmq_recv()). */
bool insider_held_up(const shmq_reader *r);

/* Whether its channel is completed or aborted. */
bool insider_writer_has_ended(const shmq_writer *w);

/*
 * For a wait that is made of many short sends: while `keeps`, one that times out keeps its place in
 * the line for memory. Turn it off when the wait is over. w may be NULL.
 */
void insider_keep_turn(shmq_writer *w, bool keeps);

#endif
