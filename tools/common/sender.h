/* Sends arguments, a file or stdin's records through a writer of any kind. */
#ifndef TOOLS_SENDER_H
#define TOOLS_SENDER_H

#include <shmq/shmq.h>

#include "common/records.h"

/* What differs between the writers of channels, streams, topics and calls. */
struct sender_calls {
    /* As shmq_send_batch(). */
    int (*send_batch)(void *writer, shmq_item *items, size_t count, size_t *sent,
                      int64_t timeout_ns);
    /* Without waiting or sending. If it returns true, shmq_last_error() says why. May be NULL. */
    bool (*is_aborted)(void *writer);
    /* As hint_and_exit_code(). */
    int (*hint_and_exit_code)(int rc, const char *name);
    const char *max_size_hint; /* how to raise max_size */
    /* Called before each read, for a writer whose limit changes. It may refuse or shorten the
     * input's unfinished record. Reports a failure, and returns the exit code. May be NULL. */
    int (*limit_record)(void *writer, struct record_reader *input);
};

struct sender {
    const struct sender_calls *calls;
    const char *name;
    char **messages;    /* ends with NULL. If it is empty, the input is sent */
    const char *file;   /* the input is this file, whole; - is stdin. NULL: stdin's records */
    int64_t timeout_ns; /* for each message */

    int fd; /* set by sender_open_input() */

    void *writer; /* these two are set by the caller, before sender_run() */
    uint64_t max_size;

    uint64_t skip; /* how many messages to pass over first. The caller may set it */
    uint64_t skipped, sent;
};

/* Both report a failure, and return the exit code. The first comes before anything is created. */
int sender_open_input(struct sender *sender);
int sender_run(struct sender *sender);

#endif
