/* Small chores with descriptors. */
#include "supervisor/system/fd.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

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
