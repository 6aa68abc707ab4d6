/* Small chores with descriptors. False is a failure that errno explains. */
#ifndef SHMQ_SUPERVISOR_FD_H
#define SHMQ_SUPERVISOR_FD_H

#include <stdbool.h>
#include <stddef.h>

/* Read the start of a small file, such as one in /proc, as a string. */
__attribute__((format(printf, 3, 4))) bool file_read_text(char *text, size_t size,
                                                          const char *path_format, ...);

/* Blocks. */
bool fd_write_all(int fd, const char *data, size_t size);

/* The bytes that wait in a pipe. */
size_t fd_unread(int fd);

/* Close *fd unless it is -1, and make it so. Keeps errno. */
void fd_close(int *fd);

#endif
