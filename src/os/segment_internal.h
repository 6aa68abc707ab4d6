/* What the files behind segment.h share. */
#ifndef SHMQ_OS_SEGMENT_INTERNAL_H
#define SHMQ_OS_SEGMENT_INTERNAL_H

#include "os/descriptor.h"
#include "os/segment.h"

#include <limits.h>
#include <pthread.h>
#include <sys/types.h>

enum {
    LIBC_GNU = 1,
    SEGMENT_ABI = LIBC_GNU << 16 | sizeof(void *) << 8 | sizeof(pthread_mutex_t),
    DIRECTORY_MAX = 400, /* so that a path fits in an error's sentence */
};

struct path {
    char file[DIRECTORY_MAX + 1 + NAME_MAX + 1];
};

/* What it takes to find the file again if the program closes the descriptor. */
struct segment_file {
    struct descriptor descriptor;
    struct path path;
    dev_t device;
    ino_t inode; /* never another file's, since the mapping keeps this one */
};

/* An absolute path in shmq_directory(), so that it still holds after a chdir(). */
int path_in_directory(const char *prefix, const char *name, struct path *path);

/* Refuses a name that is not valid. */
int path_for(const struct segment_kind *kind, const char *name, struct path *path);

void segment_state_missing(const struct segment_kind *kind);

/* Returns SHMQ_ENOENT, with its sentence. Inline, so that analysers see that it is a failure. */
static inline int segment_missing(const struct segment_kind *kind)
{
    segment_state_missing(kind);
    return SHMQ_ENOENT;
}

/* Open the file that has the name now, never through a symbolic link. Inside descriptors_begin().
 */
int path_open(const struct path *path, int access_mode);

/* Call visit with each file's name, in order. A nonzero result stops the walk and is returned. */
int directory_list(int (*visit)(void *context, const char *file), void *context);

/* Sleep a moment while a remover has a lock. SHMQ_EBUSY once that has lasted a second. */
int wait_for_remover(int64_t since_ns);

/* Unlink the path, unless it has passed from the open file to another. */
int unlink_file(const struct segment_kind *kind, const struct path *path, int fd);

/* Claim an open file. The claim outlasts fd. */
int claim_file(int fd, shmq_claim **out);

/* Set segment->header to a mapping of segment->bytes. */
int segment_map(struct segment *segment, int fd, int protection);

#endif
