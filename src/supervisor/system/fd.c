/* Small chores with descriptors. */
#include "supervisor/system/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool file_read_text(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    fd_close(&fd);
    text[got > 0 ? got : 0] = '\0';
    return got > 0;
}

bool fd_write_all(int fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data + done, size - done));
        if (written < 0)
            return false;
        done += written;
    }
    return true;
}

size_t fd_unread(int fd)
{
    int size;
    return ioctl(fd, FIONREAD, &size) == 0 ? size : 0;
}

void fd_close(int *fd)
{
    int number = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = number;
}
