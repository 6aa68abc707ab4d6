/* Short ways to make, fill and check streams. Each fails the test if its call does. */
#ifndef SHMQ_TESTS_STREAM_SUPPORT_H
#define SHMQ_TESTS_STREAM_SUPPORT_H

#include "support/channel.h"

#include <shmq/stream.h>

#define STREAM(...)                                                                                \
    (&(shmq_stream_config){.struct_size = sizeof(shmq_stream_config),                              \
                           .mode = 0600,                                                           \
                           .group = SHMQ_OWN_GROUP,                                                \
                           __VA_ARGS__})
#define SUBSCRIBE(...)                                                                             \
    (&(shmq_stream_subscribe_options){.struct_size = sizeof(shmq_stream_subscribe_options),        \
                                      __VA_ARGS__})
#define WRITING(...)                                                                               \
    (&(shmq_stream_writer_options){.struct_size = sizeof(shmq_stream_writer_options), __VA_ARGS__})
#define READING(...)                                                                               \
    (&(shmq_stream_reader_options){.struct_size = sizeof(shmq_stream_reader_options), __VA_ARGS__})

/* Each way in which writers can be kept apart. */
#define FOR_EACH_LOCKING(flags)                                                                    \
    for (uint32_t way_ = 0, flags = 0; way_ < 3;                                                   \
         flags = ++way_ == 1 ? SHMQ_SINGLE_WRITER : SHMQ_CONTAINERS)

/* What these return is removed or closed when the test ends. config may be NULL. */
const char *new_stream(const shmq_stream_config *config);
shmq_stream_writer *stream_writer(const char *name);
shmq_stream_writer *stream_writer_with(const char *name, const shmq_stream_writer_options *options);
shmq_stream_reader *stream_reader_with(const char *name, const char *subscription,
                                       const shmq_stream_reader_options *options);

/* Subscribe with this policy, from the next message, and read. subscription may be NULL. */
shmq_stream_reader *stream_reader(const char *name, const char *subscription,
                                  shmq_stream_slow slow);

/* Close one of those handles early. */
void close_stream_writer(shmq_stream_writer *w);
void close_stream_reader(shmq_stream_reader *r);

/* A new stream with a writer, and a reader of the blocking subscription "main". */
struct stream_ends {
    const char *name;
    shmq_stream_writer *w;
    shmq_stream_reader *r;
};
struct stream_ends open_stream_ends(const shmq_stream_config *config);

/* Message number n has the tag n, and size bytes of the pattern with that seed. */
int send_number(shmq_stream_writer *w, uint64_t number, size_t size, int64_t timeout_ns);

/* Send these numbers, with 64 bytes each, without waiting. */
void send_numbers(shmq_stream_writer *w, uint64_t first, uint64_t last);

/* Receive the next message, which must be whole and have this number, also as its id. */
#define expect_number(r, number) expect_number_at(r, number, __FILE__, __LINE__)
shmq_msg expect_number_at(shmq_stream_reader *r, uint64_t number, const char *file, int line);

/* Receive and ack these numbers, with none missed between them. */
#define consume_numbers(r, first, last) consume_numbers_at(r, first, last, __FILE__, __LINE__)
void consume_numbers_at(shmq_stream_reader *r, uint64_t first, uint64_t last, const char *file,
                        int line);

/* What a receive gives that may not wait. */
int receive_result(shmq_stream_reader *r);

/* Valid until the next call of either. The name "" finds a temporary subscription. */
const shmq_stream_status *stream_status(const char *name);
const shmq_stream_subscription_info *subscription_status(const char *name,
                                                         const char *subscription);

/* How many live participants wait for this. */
size_t stream_waiters(const char *name, shmq_waiting what);

/* For child bodies, which stop in child_hold(). */
void hold_main_unacked(const void *name); /* has received all there was of "main" */
void hold_temporary(const void *name);    /* reads a temporary blocking subscription */
void hold_stream_reservation(const void *name);

#endif
