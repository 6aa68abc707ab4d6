/* The kernel's queues: a pipe, a Unix socket and a POSIX message queue. */
#include "process.h"
#include "transport.h"
#include "trial.h"

#include <fcntl.h>
#include <mqueue.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* About what the kernel charges a socket for each write, on top of its bytes. */
#define SOCKET_OVERHEAD 768

static void pipe_create(struct queue *queue)
{
    int *fds = queue->state = private_memory(2 * sizeof *fds);
    require(pipe(fds) == 0, "make a pipe");
    /* Past fs.pipe-max-size, take the most that is allowed. */
    size_t bytes = queue->load.depth * queue->load.size;
    while (bytes > 0 && fcntl(fds[1], F_SETPIPE_SZ, (int)bytes) < 0)
        bytes /= 2;
    queue->load.depth = MAX((size_t)fcntl(fds[1], F_GETPIPE_SZ) / queue->load.size, 1);
}

static void socket_create(struct queue *queue)
{
    int *fds = queue->state = private_memory(2 * sizeof *fds);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0, "make a socket");
    size_t charge = queue->load.size + SOCKET_OVERHEAD;
    int bytes = (int)(queue->load.depth * charge / 2); /* the kernel doubles it: socket(7) */
    socklen_t length = sizeof bytes;
    require(setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &bytes, length) == 0 &&
                getsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &bytes, &length) == 0,
            "size a socket's buffer");
    queue->load.depth = MAX((size_t)bytes / charge, 1);
}

static void bytes_send(struct end *end)
{
    const int *fds = end->queue->state;
    size_t size = 0;
    for (size_t i = 0; i < end->queue->load.batch; i++)
        size += payload_fill(end, end->buffer + size);
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fds[1], end->buffer + done, size - done);
        require(written > 0, "write");
        done += (size_t)written;
    }
}

/* Messages have one size, so they need no framing. Small ones are written and read whole. */
static void bytes_receive(struct end *end)
{
    const int *fds = end->queue->state;
    size_t size = end->queue->load.size, done = 0;
    do {
        ssize_t got = read(fds[0], end->buffer + done, size * end->queue->load.batch - done);
        require(got > 0, "read");
        done += (size_t)got;
    } while (done % size != 0);
    for (size_t at = 0; at < done; at += size)
        payload_check(end, end->buffer + at, size);
}

const struct transport pipe_transport = {pipe_create, NULL, bytes_send, bytes_receive};
const struct transport socket_transport = {socket_create, NULL, bytes_send, bytes_receive};

/* Past fs.mqueue.msg_max or RLIMIT_MSGQUEUE, take the deepest queue that is allowed. */
static void posix_create(struct queue *queue)
{
    mqd_t *mq = queue->state = private_memory(sizeof *mq);
    const char *name = format_text("/%s", queue->name);
    for (; queue->load.depth > 0; queue->load.depth--) {
        struct mq_attr limits = {.mq_maxmsg = (long)queue->load.depth,
                                 .mq_msgsize = (long)queue->load.size};
        *mq = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &limits);
        if (*mq != (mqd_t)-1) {
            mq_unlink(name);
            return;
        }
    }
    trial_skip("this machine allows no POSIX queue of %zu-byte messages", queue->load.size);
}

static void posix_send(struct end *end)
{
    const mqd_t *mq = end->queue->state;
    require(mq_send(*mq, end->buffer, payload_fill(end, end->buffer), 0) == 0, "send");
}

static void posix_receive(struct end *end)
{
    const mqd_t *mq = end->queue->state;
    ssize_t size = mq_receive(*mq, end->buffer, end->queue->load.size, NULL);
    require(size >= 0, "receive");
    payload_check(end, end->buffer, (size_t)size);
}

const struct transport mq_transport = {posix_create, NULL, posix_send, posix_receive};
