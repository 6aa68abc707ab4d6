/* The job log: a file with the SHA-256 of each finished input. docs/pipelines.md has its format. */
#ifndef SHMQ_SUPERVISOR_JOBLOG_H
#define SHMQ_SUPERVISOR_JOBLOG_H

#include "os/bytes.h"

struct joblog {
    int fd; /* -1 if the run keeps none */
    struct bytes unwritten;
    struct bytes earlier; /* what earlier runs finished: sorted entries */
};

/* Lock the file, and read it if resume is set or else start it afresh. Returns an SHMQ_E* code. */
int joblog_open(struct joblog *log, const char *path, bool resume);

/* Whether an earlier run finished this input. Each entry answers for one input only. */
bool joblog_claim(struct joblog *log, struct span input);

/* False is a failure that errno explains. */
bool joblog_add(struct joblog *log, struct span input);
bool joblog_flush(struct joblog *log);

void joblog_close(struct joblog *log);

#endif
