/* The file that --failed names, which may be the very one that this run's input is coming from. */
#ifndef TOOLS_FAILED_H
#define TOOLS_FAILED_H

#include "common/records.h"

enum failed_state {
    FAILED_OLD,   /* it is as an earlier run left it */
    FAILED_FRESH, /* it holds only this run's failures */
    FAILED_MIXED, /* this run's failures follow the old contents */
    FAILED_HELD,  /* it could not be replaced, so this run's failures wait in memory */
};

/* Set the first three fields and zero the rest. */
struct failed_file {
    const char *path; /* NULL: the writer's descriptor stays as it is */
    struct record_writer writer;
    bool may_be_input; /* so the old contents stay until all input is settled */
    enum failed_state state;
    off_t new_offset; /* where this run's failures start in the writer's file */
    int named_fd;     /* the file itself, in FAILED_HELD */
};

/* Open it unchanged. joblog may be NULL. Reports a failure, and returns the exit code. */
int failed_open(struct failed_file *file, const char *joblog);

/* These two return 0 or an errno. is_settled: all input was read, and is done or has been put. */
int failed_put(struct failed_file *file, const void *data, size_t size);
int failed_end(struct failed_file *file, bool is_settled);

/* Whether the path names a regular file that is open as fd. */
bool is_open_as(const char *path, int fd);

#endif
