/* What the parts of shmq-stream share. */
#ifndef TOOLS_STREAM_H
#define TOOLS_STREAM_H

#include <shmq/stream.h>

/* ---- stream.c ---- */

/* What the command line asked for. */
struct stream_request {
    shmq_stream_config config;
    shmq_stream_subscribe_options subscription;
    bool create, if_missing, complete, abort, force;
    int64_t wait_ns, timeout_ns, standby_ns;
    uint64_t count;
    const char *file, *error;
};

extern struct stream_request request;

/* Parse next, oldest or an id. Returns NULL or, as an option's setter does, what it should be. */
const char *parse_position(const char *text, uint64_t *position);

/* A usage error if a setting for a new stream was given without --create, else 0. */
int refuse_settings_without_create(void);

/* ---- errors.c: exit_code_for() and hint_and_exit_code(), with the hints that suit a stream ----
 */

int exit_code_for_stream(int rc, const char *name);
int hint_and_exit_code_for_stream(int rc, const char *name);

/* ---- The actions. Each takes the operands after its name, and returns the exit code ---- */

/* manage.c */
int stream_create(char **operands);
int stream_subscribe(char **operands);
int stream_unsubscribe(char **operands);
int stream_seek(char **operands);
int stream_complete(char **operands);

/* send.c and recv.c */
int stream_send(char **operands);
int stream_recv(char **operands);

#endif
