/* Channels, topics, limiters and streams behind one face, for what must be true of them all. */
#ifndef SHMQ_TESTS_KINDS_H
#define SHMQ_TESTS_KINDS_H

#include "patterns/support.h"

struct kind {
    const char *prefix; /* of its files in /dev/shm */
    int (*create)(const char *name);
    int (*open)(const char *name, void **handle);
    void (*close)(void *handle);
    int (*remove)(const char *name, unsigned flags);
    /* A child body that takes a lease, a subscription or a slot, and calls child_hold(). */
    child_body *hold;
    /* A call that takes nothing, but looks for the dead if that is due. */
    void (*use)(void *handle);
    /* How many such things are held, by the living or by the dead who are yet to be recovered. */
    uint64_t (*held)(const char *name);
};

extern const struct kind kinds[4];

#define FOR_EACH_KIND(kind) for ((kind) = kinds; (kind) < kinds + COUNT_OF(kinds); (kind)++)

/* Each fails the test if its call does. The handle is the caller's to close. */
const char *new_of_kind(const struct kind *kind);
void *open_of_kind(const struct kind *kind, const char *name);

#endif
