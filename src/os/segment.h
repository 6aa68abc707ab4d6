/* Named shared-memory objects: atomic creation, checked opening, listing. */
#ifndef SHMQ_OS_SEGMENT_H
#define SHMQ_OS_SEGMENT_H

#include "os/deadline.h"

#include <assert.h>

/* One sort of object. Each has names of its own, /PREFIXNAME. */
struct segment_kind {
    const char *prefix; /* up to 16 characters */
    const char *noun;   /* for messages */
    const char *magic;  /* 8 characters */
    uint32_t version;   /* the newest format; this library opens every one from 1 to it */
};

enum {
    SEGMENT_CONTAINERS = 1 << 0, /* its locks are token locks, so PID namespaces may mix */
};

enum {
    SEGMENT_TEMPORARY = 0x706d6574, /* a lifetime: four bytes, so that damage hardly makes it */
};

/* How every segment starts. Only serials changes after creation. */
struct segment_header {
    char magic[8];
    uint32_t version;
    uint32_t abi; /* what a pthread_mutex_t's bytes mean: libc, word size, mutex size */
    uint64_t bytes;
    uint32_t flags;
    uint32_t lifetime;          /* SEGMENT_TEMPORARY, or else it lasts until it is removed */
    _Atomic uint64_t serials;   /* how many presences there have been */
    uint32_t boot;              /* boot_id() at its creation */
    uint32_t boot_check;        /* its complement, or else the boot is unknown */
    int64_t clock_offset_ns;    /* of the creator's time namespace */
    int64_t clock_offset_check; /* its complement, or else the offset is unknown */
};
static_assert(sizeof(struct segment_header) == 64, "layout changed: raise the format version");

/* One process's mapping. */
struct segment {
    struct segment_header *header;
    size_t bytes;
    bool containers;
    unsigned fork_epoch;
    uint64_t serial;     /* this mapping's presence (presence.h), or 0 */
    void *presence_page; /* keeps that presence's locks */
    struct segment_file *file;
    uint32_t owner, group, mode; /* the file's, when it was opened */
    int64_t clock_skew_ns;       /* the creator's clock less ours; 0 with a presence */
};

/* For a segment that is not to start empty. */
struct segment_contents {
    int (*put)(const struct segment *segment, void *context); /* follows the plan's fill */
    void *context;
    uint32_t owner; /* whom root gives it to */
};

struct segment_plan {
    uint64_t bytes;
    uint32_t flags;
    uint32_t mode;
    uint32_t group; /* or SHMQ_OWN_GROUP */
    /* Fills in what follows the header, which starts as zeros, before the object has a name. */
    int (*fill)(const struct segment *segment, const void *context);
    const void *context;
    uint32_t version;                        /* 0: the kind's newest */
    const struct segment_contents *contents; /* or NULL */
};

enum segment_access {
    SEGMENT_READ,    /* no presence, and no locks */
    SEGMENT_WRITE,   /* with a presence */
    SEGMENT_SIGNAL,  /* writable, with no presence and so no locks: open to any PID namespace */
    SEGMENT_SALVAGE, /* as SEGMENT_READ, whatever its header says */
};

bool segment_name_is_valid(const char *name);

int segment_create(const struct segment_kind *kind, const char *name,
                   const struct segment_plan *plan);

/* The same; but unless claim is NULL the segment is temporary, and *claim is its first claim. */
int segment_create_claimed(const struct segment_kind *kind, const char *name,
                           const struct segment_plan *plan, shmq_claim **claim);

/* Map an object whose header checks out. The caller checks the rest against segment->bytes. */
int segment_open(const struct segment_kind *kind, const char *name, enum segment_access access,
                 struct segment *segment);

/* Wait a moment for a missing name to appear. SHMQ_OK means try again. */
int segment_await(const struct segment_kind *kind, struct deadline *deadline);

void segment_close(struct segment *segment);

/* Now, on the clock of the segment's times. An inspector's own clock may be another. */
static inline int64_t segment_now_ns(const struct segment *segment)
{
    return clock_after(clock_now_ns(), segment->clock_skew_ns);
}

/*
 * A descriptor of the segment's file, which is opened again by name if the program has closed it.
 * It is -1 if the name or the permission has gone too.
 */
int segment_descriptor(const struct segment *segment);

/* The same with no system call, and so perhaps closed or another file's. */
int segment_descriptor_unchecked(const struct segment *segment);

/* In doubt it says no. */
bool segment_unlinked(const struct segment *segment);

/* These two give SHMQ_EBUSY after a second if another unlinker of the same file is stopped. */
int segment_unlink(const struct segment_kind *kind, const char *name);
/* Unlink an open segment's name, unless the name has since passed to another. */
int segment_unlink_own(const struct segment_kind *kind, const char *name,
                       const struct segment *segment);

/* As shmq_claim_open(). */
int segment_claim(const struct segment_kind *kind, const char *name, shmq_claim **out);

/* Whether it has no claim and no presence. In doubt it says no. */
bool segment_is_unused(const struct segment *segment);

/* As shmq_remove_orphans(), for the names that start so. It opens no other file. */
void segment_remove_orphans_named(const char *prefix);

/* As shmq_list(). */
int segment_list(const struct segment_kind *kind, int (*visit)(void *context, const char *name),
                 void *context);

#endif
