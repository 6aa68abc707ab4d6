/* The file that --failed names, which may be the very one that this run's input is coming from. */
#ifndef TOOLS_FAILED_H
#define TOOLS_FAILED_H

#include "common/records.h"

/* Set the first two fields and zero the rest. */
struct failed_file {
    const char *path; /* NULL: the writer's descriptor stays as it is */
    struct record_writer writer;
    bool is_fresh; /* what an earlier run left in it is gone */
};

/* Open it unchanged. joblog may be NULL. Reports a failure, and returns the exit code. */
int failed_open(struct failed_file *file, const char *joblog);

/* These two return 0 or an errno. The first put empties it too. */
int failed_empty(struct failed_file *file);
int failed_put(struct failed_file *file, const void *data, size_t size);

/* Whether the path names a regular file that is open as fd. */
bool is_open_as(const char *path, int fd);

#endif
