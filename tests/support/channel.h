/* Short ways to make, fill and check channels. Each fails the test if its call does. */
#ifndef SHMQ_TESTS_CHANNEL_H
#define SHMQ_TESTS_CHANNEL_H

#include "support/child.h"
#include "support/fixture.h"

/* The default settings but for those named: CONFIG(.capacity = 3, .flags = SHMQ_SINGLE_READER). */
#pragma GCC diagnostic ignored "-Woverride-init"
#define CONFIG(...)                                                                                \
    (&(shmq_config){.struct_size = sizeof(shmq_config),                                            \
                    .capacity = 1024,                                                              \
                    .max_size = 1 << 20,                                                           \
                    .max_deliveries = 5,                                                           \
                    .mode = 0600,                                                                  \
                    .group = SHMQ_OWN_GROUP,                                                       \
                    __VA_ARGS__})
#define WRITER_OPTIONS(...)                                                                        \
    (&(shmq_writer_options){.struct_size = sizeof(shmq_writer_options), __VA_ARGS__})
#define READER_OPTIONS(...)                                                                        \
    (&(shmq_reader_options){.struct_size = sizeof(shmq_reader_options), __VA_ARGS__})
#define SEND_OPTIONS(...)                                                                          \
    (&(shmq_send_options){.struct_size = sizeof(shmq_send_options), __VA_ARGS__})
#define DRAIN_OPTIONS(...)                                                                         \
    (&(shmq_drain_options){                                                                        \
        .struct_size = sizeof(shmq_drain_options), .older_than_ns = -1, __VA_ARGS__})

/* What these return is removed, closed or freed when the test ends. config may be NULL. */
const char *new_channel(const shmq_config *config);
shmq_writer *open_writer(const char *name);
shmq_reader *open_reader(const char *name);
shmq_writer *open_writer_with(const char *name, const shmq_writer_options *options);
shmq_reader *open_reader_with(const char *name, const shmq_reader_options *options);
shmq_cancel *new_token(void);
const char *segment_path(const char *name);

/* Close one of those handles early. */
void close_writer(shmq_writer *w);
void close_reader(shmq_reader *r);

/* A new channel with a handle on each end. */
struct ends {
    const char *name;
    shmq_writer *w;
    shmq_reader *r;
};
struct ends open_ends(const shmq_config *config);

/* Send each of the space-separated words as a message, without waiting. */
void send_words(shmq_writer *w, const char *words);

/* Lease the next message, which must be this word. */
#define take(r, word) take_at(r, word, __FILE__, __LINE__)
shmq_msg take_at(shmq_reader *r, const char *word, const char *file, int line);

/* Receive and ack until a receive would wait: the messages must be these words. */
#define assert_delivers(r, words) check_delivers(r, words, __FILE__, __LINE__)
void check_delivers(shmq_reader *r, const char *words, const char *file, int line);

/* Bytes that depend on the seed and on their offset. */
void fill_pattern(void *data, size_t size, uint64_t seed);
bool has_pattern(const void *data, size_t size, uint64_t seed);

/* Send size bytes of the pattern, tagged with its seed. */
int send_pattern(shmq_writer *w, size_t size, uint64_t seed, int64_t timeout_ns);

/* The channel's status with its messages. Valid until the next call. */
const shmq_status *status_of(const char *name);

/* How many live participants wait for this. */
size_t waiting_for(const char *name, shmq_waiting what);

shmq_drain_report drain(const char *name, const shmq_drain_options *options);

/* For child bodies: child_crash(hold_all, name) leaves a dead reader with all that was queued. */
void hold_one(const void *name);
void hold_all(const void *name);
void hold_reservation(const void *name);

#endif
