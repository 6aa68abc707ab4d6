/* Selecting among streams and channels together, which know nothing of each other. */
#include "channel/api/internal.h"
#include "stream/handle.h"

static int make_case(const shmq_stream_case *c, size_t index, struct select_case *made)
{
    struct stream_handle *h = c->reader ? (void *)c->reader : (void *)c->writer;
    if (!h)
        return channel_select_case(&(shmq_case){c->channel_reader, c->channel_writer, c->size},
                                   index, made);
    if ((c->reader && c->writer) || c->channel_reader || c->channel_writer)
        return error_set(SHMQ_EINVAL, "cannot select: case %zu has two handles", index);
    *made = (struct select_case){&h->waiter, c->size,
                                 c->reader ? stream_reader_is_ready : stream_writer_is_ready};
    return stream_result(h, stream_check_handle(h), "select on stream");
}

int shmq_stream_select(const shmq_stream_case *cases, size_t count, size_t *ready,
                       shmq_cancel *cancel, int64_t timeout_ns)
{
    struct select_case made[SHMQ_SELECT_MAX];
    int rc = select_check_arguments(cases, count, ready);
    for (size_t i = 0; i < count && rc == SHMQ_OK; i++)
        rc = make_case(&cases[i], i, &made[i]);
    return rc == SHMQ_OK ? select_wait(made, count, ready, cancel, timeout_ns) : rc;
}
