/* Making descriptors above stderr, and telling ours from the program's. */
#include "os/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

enum {
    /* The mark is the open file's F_SETSIG signal, which is never sent without O_ASYNC. Unlike an
     * inode number, it also tells one eventfd from another. */
    MARK = SIGPWR,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* over all that follows */
static int cancel_state;                                  /* of the mutex's holder */
static bool plugged[STDERR_FILENO + 1];
static unsigned plug_users;
static LIST_HEAD(, descriptor) kept;

static void lock(void)
{
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    pthread_mutex_lock(&mutex);
    cancel_state = before;
}

static void unlock(void)
{
    int before = cancel_state;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(before, NULL);
}

__attribute__((constructor)) static void hold_up_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

/* Reading or writing an O_PATH descriptor gives EBADF, just as if it were still closed. */
static void add_plugs(void)
{
    int saved = errno;
    int fd;
    plug_users++;
    while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        plugged[fd] = true;
    if (fd >= 0)
        close(fd);
    errno = saved;
}

static void remove_plugs(void)
{
    if (--plug_users > 0)
        return;
    int saved = errno;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        /* Another thread may have put a file there with dup2(). */
        int flags = plugged[fd] ? fcntl(fd, F_GETFL) : -1;
        if (flags >= 0 && (flags & O_PATH))
            close(fd);
        plugged[fd] = false;
    }
    errno = saved;
}

void descriptors_begin(void)
{
    lock();
    add_plugs();
}

void descriptors_end(void)
{
    remove_plugs();
    unlock();
}

int descriptor_open(const char *path, int flags)
{
    descriptors_begin();
    int fd = open(path, flags | O_CLOEXEC);
    descriptors_end();
    return fd;
}

void stdio_plug(void)
{
    lock();
    add_plugs();
    unlock();
}

void stdio_unplug(void)
{
    lock();
    remove_plugs();
    unlock();
}

int descriptor_keep(struct descriptor *descriptor, int fd)
{
    if (fd < 0)
        return -1;
    /* The number was free, so whoever kept it before has lost it, and the mark must not mislead. */
    for (struct descriptor *other = LIST_FIRST(&kept); other; other = LIST_NEXT(other, link))
        if (other->number == fd)
            other->number = -1;
    if (fcntl(fd, F_SETSIG, MARK) != 0) {
        int saved = errno;
        close(fd);
        errno = saved;
        return -1;
    }
    descriptor->number = fd;
    if (!descriptor->link.le_prev)
        LIST_INSERT_HEAD(&kept, descriptor, link);
    return fd;
}

int descriptor_checked(const struct descriptor *descriptor)
{
    int saved = errno;
    int fd = descriptor->number;
    int mark = fcntl(fd, F_GETSIG);
    bool is_ours = mark < 0 ? errno != EBADF : mark == MARK;
    errno = saved;
    /* The second reading pairs with descriptor_keep(), which disowns a number and then marks it. */
    return is_ours && descriptor->number == fd ? fd : -1;
}

void descriptor_close(struct descriptor *descriptor)
{
    int saved = errno;
    lock();
    if (descriptor->link.le_prev) { /* under the lock, since a neighbour's close writes it */
        int fd = descriptor_checked(descriptor);
        if (fd >= 0)
            close(fd);
        LIST_REMOVE(descriptor, link);
    }
    unlock();
    errno = saved;
}

bool read_short_file(const char *path, char *text, size_t size)
{
    int fd = descriptor_open(path, O_RDONLY);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    int saved = errno;
    close(fd);
    errno = saved;
    text[length > 0 ? length : 0] = '\0';
    return length >= 0;
}
