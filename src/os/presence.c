/*
 * Liveness by open-file-description locks. The bytes locked are only numbers, most of them far
 * past the end of the file:
 *
 *   serial                                        "this mapping is alive"
 *   PIDS + (pid << 30) + serial                   "and belongs to this process"
 *   NAMESPACES + (PID namespace << 30) + serial   "and its process is in this PID namespace"
 *
 * All are write locks, probed for as if to read, so nobody can fake one with read permission.
 */
#include "os/presence.h"

#include "os/descriptor.h"
#include "os/error.h"
#include "os/minmax.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SERIALS    ((off_t)1 << SERIAL_BITS)
#define PIDS       ((off_t)1 << 61)
#define NAMESPACES ((off_t)1 << 62)
#define BAND_BYTES ((off_t)1 << 30) /* for one pid, or one namespace */

enum {
    SERIAL_TRIES = 16,
    NONE_LOCKED = -1,
    UNKNOWN = -2,
};

unsigned presence_fork_epoch;

static void enter_child(void)
{
    presence_fork_epoch++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

static bool lock_byte(int fd, off_t offset)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

/* One of the bytes in [from, to) that another open of the file locks, NONE_LOCKED or UNKNOWN. */
static off_t find_locked(int fd, off_t from, off_t to)
{
    struct flock range = {
        .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = from, .l_len = to - from};
    if (from >= to)
        return NONE_LOCKED;
    if (fcntl(fd, F_OFD_GETLK, &range) != 0)
        return UNKNOWN;
    return range.l_type == F_UNLCK ? NONE_LOCKED : MAX(range.l_start, from);
}

static int refuse_other_namespaces(const struct segment *segment, int fd, off_t ours)
{
    if (segment->containers)
        return SHMQ_OK;
    off_t other = find_locked(fd, NAMESPACES, ours);
    if (other == NONE_LOCKED)
        other = find_locked(fd, ours + BAND_BYTES, INT64_MAX);
    if (other == UNKNOWN)
        return error_from_errno("asking who has locked its file");
    if (other == NONE_LOCKED)
        return SHMQ_OK;
    return error_set(SHMQ_ENAMESPACE, "a process in another PID namespace is using it, and it "
                                      "was not created with --containers (SHMQ_CONTAINERS)");
}

/*
 * A robust mutex knows its holder by thread id, and two namespaces can have the same one. Each
 * process announces its namespace and then looks for others, so of two that race at least one sees
 * the other, before either touches a mutex. It looks beforehand too, since an outsider's
 * announcement, however brief, would turn away those who belong.
 */
static int lock_serial(struct segment *segment, int fd)
{
    struct stat pid_namespace;
    if (stat("/proc/thread-self/ns/pid", &pid_namespace) != 0)
        return error_from_errno("examining /proc/thread-self/ns/pid");
    off_t ours = NAMESPACES + (off_t)(uint32_t)pid_namespace.st_ino * BAND_BYTES;
    off_t process = PIDS + getpid() * BAND_BYTES;
    int rc = refuse_other_namespaces(segment, fd, ours);
    if (rc != SHMQ_OK)
        return rc;

    for (int tries = 1;; tries++) {
        off_t serial = (off_t)(atomic_fetch_add(&segment->header->serials, 1) % (SERIALS - 1)) + 1;
        segment->serial = (uint64_t)serial;
        if (lock_byte(fd, ours + serial % BAND_BYTES) &&
            lock_byte(fd, process + serial % BAND_BYTES) && lock_byte(fd, serial))
            break;
        if (errno != EAGAIN)
            return error_from_errno("locking a byte of its file");
        if (tries == SERIAL_TRIES)
            return error_set(SHMQ_EBUSY, "another program holds a file lock on it");
    }
    return refuse_other_namespaces(segment, fd, ours);
}

/* A mapping keeps the open file, and so its locks. Unlike a descriptor, it can be kept from forks.
 */
static int anchor(struct segment *segment, int fd)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return error_from_errno("mapping a page of it");
    segment->presence_page = page;
    if (madvise(page, 1, MADV_DONTFORK) != 0)
        return error_from_errno("keeping a page of it from children");
    return SHMQ_OK;
}

int presence_begin(struct segment *segment)
{
    char link[48];
    snprintf(link, sizeof link, DESCRIPTOR_LINK, segment_descriptor_unchecked(segment));
    segment->fork_epoch = presence_fork_epoch;

    /* The bracket lasts until the close: a child that inherited fd would keep us "alive". */
    descriptors_begin();
    int fd = open(link, O_RDWR | O_CLOEXEC);
    int rc = fd < 0 ? error_from_errno("opening %s", link) : lock_serial(segment, fd);
    if (rc == SHMQ_OK)
        rc = anchor(segment, fd);
    if (fd >= 0)
        close(fd);
    descriptors_end();
    return rc;
}

void presence_end(struct segment *segment)
{
    /* In a child the page was never there, and its address may be something else's by now. */
    if (segment->presence_page && !presence_forked(segment))
        munmap(segment->presence_page, 1);
}

/* In the wrong file everybody looks dead, so a death is believed only from a checked descriptor. */
bool presence_alive(const struct segment *segment, uint64_t serial)
{
    off_t byte = (off_t)serial;
    return serial < (uint64_t)SERIALS &&
           (find_locked(segment_descriptor_unchecked(segment), byte, byte + 1) >= 0 ||
            find_locked(segment_descriptor(segment), byte, byte + 1) != NONE_LOCKED);
}

bool presence_can_probe(const struct segment *segment)
{
    return segment_descriptor(segment) >= 0;
}

/* Whether the thread belongs to a present process whose pid is in [from, to). */
// NOLINTNEXTLINE(misc-no-recursion): the kernel names the locks in a range in no set order
static bool any_has_thread(int fd, off_t from, off_t to, pid_t thread)
{
    off_t found;
    while ((found = find_locked(fd, PIDS + from * BAND_BYTES, PIDS + to * BAND_BYTES)) >= 0) {
        off_t pid = (found - PIDS) / BAND_BYTES;
        if (tgkill((pid_t)pid, thread, 0) == 0 || errno != ESRCH ||
            any_has_thread(fd, from, pid, thread))
            return true;
        from = pid + 1;
    }
    return found == UNKNOWN;
}

bool presence_has_thread(const struct segment *segment, pid_t thread)
{
    int fd = segment_descriptor(segment);
    /* It is most often a main thread, whose id is its pid. */
    return any_has_thread(fd, thread, (off_t)thread + 1, thread) ||
           any_has_thread(fd, 1, INT_MAX, thread);
}

bool presence_alone(const struct segment *segment)
{
    int fd = segment_descriptor(segment);
    off_t ours = (off_t)segment->serial;
    return find_locked(fd, 0, ours) == NONE_LOCKED &&
           find_locked(fd, ours + 1, SERIALS) == NONE_LOCKED;
}

bool presence_none_in(int fd)
{
    return find_locked(fd, 0, SERIALS) == NONE_LOCKED;
}
