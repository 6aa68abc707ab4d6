/*
 * ThreadSanitizer knows memory by its address, and each handle maps its segment afresh. The linker
 * sends the library's mappings here, where all the handles of one file are given the same.
 */
#include <bsd/sys/time.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum {
    FILES_MAX = 64,
};

static struct mapping {
    ino_t inode;
    void *base;
} mappings[FILES_MAX];
static size_t mapping_count;
static pthread_mutex_t mappings_mutex = PTHREAD_MUTEX_INITIALIZER;

__typeof__(mmap) __real_mmap64, __wrap_mmap64;
__typeof__(munmap) __real_munmap, __wrap_munmap;
__typeof__(pthread_mutex_clocklock) __wrap_pthread_mutex_clocklock;

/* A file's first mapping is its creator's, which is writable. It is kept, and so is its inode. */
void *__wrap_mmap64(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct stat file;
    if (protection == PROT_NONE || fstat(fd, &file) != 0)
        return __real_mmap64(hint, size, protection, flags, fd, offset);

    pthread_mutex_lock(&mappings_mutex);
    size_t i = 0;
    while (i < mapping_count && mappings[i].inode != file.st_ino)
        i++;
    if (i == FILES_MAX)
        abort();
    if (i == mapping_count)
        mappings[mapping_count++] =
            (struct mapping){file.st_ino, __real_mmap64(hint, size, protection, flags, fd, offset)};
    void *base = mappings[i].base;
    pthread_mutex_unlock(&mappings_mutex);
    return base;
}

int __wrap_munmap(void *base, size_t size)
{
    return size == 1 ? __real_munmap(base, size) : 0; /* only a presence's page goes */
}

/* Older ThreadSanitizers do not know this call, and would miss that the mutex was taken. */
int __wrap_pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *until)
{
    struct timespec now;
    int result;
    do {
        nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
        result = pthread_mutex_trylock(mutex);
        clock_gettime(clock, &now);
    } while (result == EBUSY && timespeccmp(&now, until, <));
    return result == EBUSY ? ETIMEDOUT : result;
}
