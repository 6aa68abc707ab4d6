/* A wrapper for each fallible call. CMakeLists.txt lists the same names. */
#include "property/injection.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

static _Thread_local bool active;
static bool is_lasting;
static unsigned countdown;
static struct injection outcome;
static void *blocks[64];

void injection_begin(unsigned nth, bool lasting)
{
    outcome = (struct injection){0};
    countdown = nth;
    is_lasting = lasting;
    active = true;
}

struct injection injection_end(void)
{
    active = false;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        outcome.leaked += blocks[i] != NULL;
        blocks[i] = NULL;
    }
    return outcome;
}

static bool fails(const char *call, int error)
{
    if (!active || (outcome.failed ? !is_lasting : --countdown > 0))
        return false;
    if (!outcome.failed)
        outcome = (struct injection){call, error, 0};
    errno = error;
    return true;
}

/* Put `to` in the place of `from`, either of which may be NULL, among the blocks in use. */
static void *swap_block(const void *from, void *to)
{
    for (size_t i = 0; active && i < sizeof blocks / sizeof *blocks; i++)
        if (blocks[i] == from)
            return blocks[i] = to;
    return to;
}

#define WRAP(type, name, parameters, arguments, error, failure)                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails(#name, error) ? (failure) : __real_##name arguments;                          \
    }

#define WRAP_ALLOCATOR(name, parameters, arguments, old)                                           \
    void *__real_##name parameters, *__wrap_##name parameters;                                     \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return fails(#name, ENOMEM) ? NULL : swap_block(old, __real_##name arguments);             \
    }

/* clang-format off */
WRAP_ALLOCATOR(malloc, (size_t size), (size), NULL)
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), (count, size), NULL)
WRAP_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP_ALLOCATOR(reallocarray, (void *old, size_t count, size_t size), (old, count, size), old)

WRAP(int, eventfd, (unsigned value, int flags), (value, flags), EMFILE, -1)
WRAP(int, fchmod, (int fd, mode_t mode), (fd, mode), EIO, -1)
WRAP(int, fchown, (int fd, uid_t user, gid_t group), (fd, user, group), EPERM, -1)
WRAP(int, fcntl64, (int fd, int command, void *argument), (fd, command, argument), ENOLCK, -1)
WRAP(int, fstat64, (int fd, struct stat *out), (fd, out), ENOMEM, -1)
WRAP(int, fstatvfs64, (int fd, struct statvfs *out), (fd, out), EIO, -1)
WRAP(int, linkat, (int from_fd, const char *from, int to_fd, const char *to, int flags),
     (from_fd, from, to_fd, to, flags), ENOMEM, -1)
WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice), EAGAIN, -1)
WRAP(void *, mmap64, (void *at, size_t size, int protection, int flags, int fd, off_t offset),
     (at, size, protection, flags, fd, offset), ENOMEM, MAP_FAILED)
WRAP(int, open64, (const char *path, int flags, mode_t mode), (path, flags, mode), EMFILE, -1)
WRAP(int, posix_fallocate64, (int fd, off_t at, off_t size), (fd, at, size), ENOMEM, ENOMEM)
WRAP(int, pthread_create, (pthread_t *out, void *options, void *(*start)(void *), void *argument),
     (out, options, start, argument), EAGAIN, EAGAIN)
WRAP(int, scandir64, (const char *path, void *out, void *filter, void *order),
     (path, out, filter, order), ENOMEM, -1)
WRAP(int, lstat64, (const char *path, struct stat *out), (path, out), ENOMEM, -1)
WRAP(int, stat64, (const char *path, struct stat *out), (path, out), ENOMEM, -1)
WRAP(int, unlink, (const char *path), (path), EACCES, -1)

void __real_free(void *block), __wrap_free(void *block);
/* clang-format on */

void __wrap_free(void *block)
{
    swap_block(block, NULL);
    __real_free(block);
}
