/* The kinds of object that have names. Each kind's names are its own, so one name may be several.
 */
#ifndef TOOLS_KINDS_H
#define TOOLS_KINDS_H

/* In the order that a name is looked for. */
enum kind {
    KIND_ANY = -1,
    KIND_CHANNEL,
    KIND_TOPIC,
    KIND_LIMITER,
    KIND_STREAM,
    KINDS
};

/* A --kind option. target is an int that starts as KIND_ANY. */
#define KIND_OPTION(kind)                                                                          \
    {                                                                                              \
        "kind", "channel|topic|limiter|stream",                                                    \
            "only this kind; otherwise a NAME is the first of these that has it", set_choice,      \
            .target = (kind)                                                                       \
    }

#endif
