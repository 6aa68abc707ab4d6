/* Writing to the descriptor that a caller gave for the results, without ever blocking. */
#include "supervisor/system/output.h"

#include "os/descriptor.h"
#include "os/minmax.h"
#include "supervisor/system/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * O_NONBLOCK on the caller's descriptor would change it for every process that shares it, so a pipe
 * or a terminal is opened a second time. Files do not wait for a reader.
 */
void output_open(struct output *output, int given_fd)
{
    struct stat file;
    *output = (struct output){.fd = given_fd};
    if (fstat(output->fd, &file) < 0)
        return;
    output->is_socket = S_ISSOCK(file.st_mode);
    if (!S_ISFIFO(file.st_mode) && !isatty(output->fd))
        return;

    char path[32];
    unsigned pty_number;
    snprintf(path, sizeof path, DESCRIPTOR_LINK, output->fd);
    bool is_pty_master = ioctl(output->fd, TIOCGPTN, &pty_number) == 0; /* it would be a new pty */
    int fd = is_pty_master ? -1 : open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    output->is_own = fd >= 0;
    output->may_block = fd < 0;
    if (fd >= 0)
        output->fd = fd;
}

void output_close(struct output *output)
{
    if (output->is_own)
        fd_close(&output->fd);
}

ssize_t output_write(const struct output *output, const char *data, size_t size)
{
    if (output->is_socket)
        return send(output->fd, data, size, MSG_DONTWAIT);
    if (!output->may_block)
        return write(output->fd, data, size);
    if (poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, 0) > 0)
        return write(output->fd, data, MIN(size, PIPE_BUF));
    errno = EAGAIN;
    return -1;
}
