/* The kinds of object that have names. One name may belong to an object of each kind. */
#ifndef TOOLS_KINDS_H
#define TOOLS_KINDS_H

#include <stdbool.h>

/* In the order that a name is looked for. */
enum kind {
    KIND_ANY = -1,
    KIND_CHANNEL,
    KIND_TOPIC,
    KIND_LIMITER,
    KIND_STREAM,
    KINDS
};

const char *kind_name(enum kind kind);

/* As shmq_list(). */
int kind_list(enum kind kind, int (*visit)(void *context, const char *name), void *context);

/* For a name that was not found: if an object of another kind has it, say so and return true. */
bool hint_at_other_kind(const char *name, enum kind wanted);

/* A --kind option. target is an int that starts as KIND_ANY. */
#define KIND_OPTION(kind)                                                                          \
    {                                                                                              \
        "kind", "channel|topic|limiter|stream",                                                    \
            "only this kind; otherwise a NAME is the first of these that has it", set_choice,      \
            .target = (kind)                                                                       \
    }

#endif
