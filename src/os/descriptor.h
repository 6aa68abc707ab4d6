/*
 * Descriptors in a process that is not ours.
 *
 * The program may run with stdin, stdout or stderr closed, and still write to that number. So the
 * library makes its descriptors while those three numbers are plugged.
 *
 * The program may also close every descriptor, as a daemon does, and get the same numbers again for
 * files of its own. So a descriptor that outlasts a call is marked, and is checked before use.
 */
#ifndef SHMQ_OS_DESCRIPTOR_H
#define SHMQ_OS_DESCRIPTOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* For printf: a path to one of our descriptors. /proc/self's go when the main thread exits. */
#define DESCRIPTOR_LINK "/proc/thread-self/fd/%d"

/*
 * Bracket the making of descriptors. In between, no new descriptor is 0, 1 or 2, no other thread
 * forks, and this thread is not canceled. They do not nest, and they keep errno.
 */
void descriptors_begin(void);
void descriptors_end(void);

/* open() in a bracket of its own, with O_CLOEXEC. */
int descriptor_open(const char *path, int flags);

/* Keep the three numbers plugged for a long time, without holding up forks. These nest. */
void stdio_plug(void);
void stdio_unplug(void);

/* A descriptor that outlasts a call. It must not move in memory while it is listed. */
struct descriptor {
    _Atomic int number; /* -1 once it is known to be lost */
    LIST_ENTRY(descriptor) link;
};

/*
 * Inside the bracket: take over fd, in a struct that is all zeros or has lost its descriptor.
 * On failure, which includes an fd of -1, it closes fd and returns -1 with errno set.
 */
int descriptor_keep(struct descriptor *descriptor, int fd);

/* Its number, or -1 if the program has closed it. One system call. */
int descriptor_checked(const struct descriptor *descriptor);

/* Close it unless the program already has. Keeps errno. */
void descriptor_close(struct descriptor *descriptor);

/* Read a short file, such as one in /proc, into text[0..size). False, with errno, if not. */
bool read_short_file(const char *path, char *text, size_t size);

#endif
