/* Small chores with descriptors. False is a failure that errno explains. */
#ifndef SHMQ_SUPERVISOR_FD_H
#define SHMQ_SUPERVISOR_FD_H

#include <stdbool.h>
#include <stddef.h>

/* Blocks. */
bool fd_write_all(int fd, const char *data, size_t size);

/* The bytes that wait in a pipe. */
size_t fd_unread(int fd);

/* Close *fd unless it is -1, and make it so. Keeps errno. */
void fd_close(int *fd);

#endif
