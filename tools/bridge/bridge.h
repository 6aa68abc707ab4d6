/* What the parts of shmq-bridge share: the job that the command line describes, and its steps. */
#ifndef BRIDGE_BRIDGE_H
#define BRIDGE_BRIDGE_H

#include <shmq/shmq.h>
#include <stdlib.h>

#include "bridge/address.h"
#include "common/messages.h"
#include "os/clock.h"

enum {
    BATCH_MAX = 512, /* messages in one exchange with Redis */
};

struct job {
    const char *channel;
    struct address address;
    const struct tls_calls *tls; /* NULL unless the URL is rediss:// */
    const char *key;             /* the stream or the list, as it was given */
    const char *list;            /* KEY with --list, else NULL */
    char *stream;                /* the one that pullers read: KEY, or with --list KEY:pending */
    char *pushers_key;           /* KEY:pushers */
    char *dead_key;              /* KEY:dead */
    const char *field;
    int64_t grace_ns;

    /* For push. */
    uint64_t max_backlog; /* 0: no limit */
    bool no_trim;

    /* For pull. */
    const char *group;
    const char *consumer;
    int64_t claim_after_ns;
    uint64_t pushers; /* 0: never complete */
    enum origin_place {
        ORIGIN_NONE,
        ORIGIN_TAG,
        ORIGIN_PREFIX,
    } origin;
};

/* A process has one. It is fixed before any of the three below starts. */
extern struct job job;

/* How a step went. Either kind of trouble has been reported, as far as it needs to be. */
enum step {
    STEP_OK,
    STEP_OUTAGE, /* connect again, and carry on */
    STEP_FAILED, /* trying again would not help */
};

/* Each returns the exit code. */
int push(shmq_reader *reader);
int pull(shmq_writer *writer);
int requeue(void);

/* Report the library's failure rc, unless it is SHMQ_OK. */
static inline enum step step_for(int rc)
{
    return exit_code_for(rc, job.channel) == EXIT_SUCCESS ? STEP_OK : STEP_FAILED;
}

/* asprintf(). The caller frees it. */
PRINTF_LIKE static inline char *text_of(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = formatted(format, arguments);
    va_end(arguments);
    return text;
}

#endif
