/*
 * The calls of libshmq that the transports make. They go through this table so that a trial can
 * measure another build of the library with the very same code. All are in release 0.1.
 */
#ifndef BENCH_LIBRARY_H
#define BENCH_LIBRARY_H

#include <shmq/topic.h>

/* clang-format off */
#define LIBRARY_CALLS(X)                                                                           \
    X(last_error) X(create) X(writer_open) X(reader_open)                                          \
    X(send) X(send_batch) X(reserve) X(commit)                                                     \
    X(recv) X(recv_batch) X(ack) X(ack_batch) X(select)                                            \
    X(topic_create) X(topic_open) X(topic_close) X(subscribe) X(publish)
/* clang-format on */

struct library {
#define AS_FIELD(name) __typeof__(shmq_##name) *name;
    LIBRARY_CALLS(AS_FIELD)
#undef AS_FIELD
};

/* At first, the library that this program is linked with. */
extern struct library library;

/* In a trial: use the shared library at this path from now on, in later children too. */
void library_replace(const char *path);

#endif
