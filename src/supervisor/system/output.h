/* Writing to the descriptor that a caller gave for the results, without ever blocking. */
#ifndef SHMQ_SUPERVISOR_OUTPUT_H
#define SHMQ_SUPERVISOR_OUTPUT_H

#include <stdbool.h>
#include <sys/types.h>

struct output {
    int fd;      /* -1 if the results go elsewhere */
    bool is_own; /* a description of the caller's pipe or terminal that does not block */
    bool is_socket;
    bool may_block; /* so it is polled first, and given no more than PIPE_BUF */
};

/* fd may be -1, and stays the caller's. */
void output_open(struct output *output, int fd);
void output_close(struct output *output);

/* As write() on a descriptor that does not block. */
ssize_t output_write(const struct output *output, const char *data, size_t size);

#endif
