/* What /proc says of processes. */
#ifndef SHMQ_SUPERVISOR_PROC_H
#define SHMQ_SUPERVISOR_PROC_H

#include "os/bytes.h"

#include <sys/types.h>

struct proc_state {
    char name[16];
    bool is_zombie; /* or gone */
};

struct proc_state proc_state_of(pid_t pid);

/* A process of the group that still runs and can be signalled, or 0. It reads all of /proc. */
pid_t proc_find_in_group(pid_t group);

enum proc_lookup {
    PROC_FOUND,
    PROC_NOT_SET,
    PROC_NO_ENVIRONMENT, /* it is empty or hidden, or the process is amid an exec or its exit */
};

/* Copy the value that a variable had when the process last called exec. */
enum proc_lookup proc_variable(pid_t pid, const char *name, char *value, size_t size);

/* The inode of the pipe that the process has open as fd, or 0. */
ino_t proc_pipe_of(pid_t pid, int fd);

/* One more than this process's highest open descriptor, or 0 if that is unknown. */
unsigned proc_descriptors_end(void);

/* A descriptor for proc_list_children(), or -1 if /proc cannot tell. */
int proc_open_children(void);

/* Set pids to the pid_t of each child of the main thread, which is the one that gets orphans. */
bool proc_list_children(int fd, struct bytes *pids);

#endif
