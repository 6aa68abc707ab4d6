/* The kinds of object that have names, and what to say when a name is of another kind. */
#include "common/kinds.h"

#include <shmq/limit.h>
#include <shmq/stream.h>
#include <shmq/topic.h>
#include <string.h>

#include "common/messages.h"

static const struct {
    const char *name, *tools;
    int (*list)(int (*visit)(void *context, const char *name), void *context);
} kinds[KINDS] = {
    [KIND_CHANNEL] = {"channel", "shmq-send and shmq-recv", shmq_list},
    [KIND_TOPIC] = {"topic", "shmq-topic", shmq_topic_list},
    [KIND_LIMITER] = {"limiter", "shmq-limit", shmq_limiter_list},
    [KIND_STREAM] = {"stream", "shmq-stream", shmq_stream_list},
};

const char *kind_name(enum kind kind)
{
    return kinds[kind].name;
}

int kind_list(enum kind kind, int (*visit)(void *context, const char *name), void *context)
{
    return kinds[kind].list(visit, context);
}

/* A listing ends at the first visit that returns anything but 0, and returns that. */
static int is_named(void *wanted, const char *name)
{
    return strcmp(wanted, name) == 0;
}

bool hint_at_other_kind(const char *name, enum kind wanted)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (kind != wanted && kind_list(kind, is_named, (void *)name) == 1) {
            hint("\"%s\" is a %s, not a %s; use %s", name, kind_name(kind), kind_name(wanted),
                 kinds[kind].tools);
            return true;
        }
    }
    return false;
}
