/* What the three files behind segment.h share. */
#ifndef SHMQ_OS_SEGMENT_INTERNAL_H
#define SHMQ_OS_SEGMENT_INTERNAL_H

#include "os/segment.h"

#include <pthread.h>

#define SHM_DIR "/dev/shm"

enum {
    LIBC_GNU = 1,
    SEGMENT_ABI = LIBC_GNU << 16 | sizeof(void *) << 8 | sizeof(pthread_mutex_t),
};

struct path {
    char file[sizeof SHM_DIR + 1 + 16 + SHMQ_NAME_MAX];
};

/* Refuses a name that is not valid. */
int path_for(const struct segment_kind *kind, const char *name, struct path *path);

/* Returns SHMQ_ENOENT, with its sentence. */
int segment_missing(const struct segment_kind *kind);

/* Open the file that has the name now, never through a symbolic link. Inside descriptors_begin().
 */
int path_open(const struct path *path, int access_mode);

/* Set segment->header to a mapping of segment->bytes. */
int segment_map(struct segment *segment, int fd, int protection);

#endif
