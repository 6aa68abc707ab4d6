/* A program for shmq-run --worker: it sends each message on in capitals. */
#include <ctype.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

static int shout(shmq_reader *in, const shmq_msg *msg, shmq_writer *out)
{
    shmq_buffer buffer;
    int rc = shmq_reserve(out, msg->size, &buffer, SHMQ_FOREVER);
    if (rc != SHMQ_OK)
        return rc;
    for (size_t i = 0; i < msg->size; i++)
        ((char *)buffer.data)[i] = (char)toupper(((const unsigned char *)msg->data)[i]);

    /* The result and the ack are one step, so a crash neither loses a result nor repeats one. */
    if (shmq_can_forward(in, out) == SHMQ_OK)
        return shmq_forward_buffers(in, msg, out, &buffer, 1, SHMQ_FOREVER);

    /* A channel of capacity 0, for one, cannot do that. A crash between these repeats a result. */
    rc = shmq_commit(out, &buffer, SHMQ_FOREVER);
    return rc == SHMQ_OK ? shmq_ack(in, msg) : rc;
}

int main(void)
{
    shmq_reader *in = NULL;
    shmq_writer *out = NULL;
    shmq_msg msg;

    int rc = shmq_reader_open(getenv("SHMQ_IN"), NULL, &in);
    if (rc == SHMQ_OK)
        rc = shmq_writer_open(getenv("SHMQ_OUT"), NULL, &out);

    bool has_finished = false;
    while (rc == SHMQ_OK) {
        rc = shmq_recv(in, &msg, SHMQ_FOREVER);
        has_finished = rc == SHMQ_ECLOSED; /* from the output, that code is a failure */
        if (rc == SHMQ_OK)
            rc = shout(in, &msg, out);
    }

    /* The supervisor completes $SHMQ_OUT, once every worker has ended. */
    if (has_finished) {
        shmq_writer_close(out);
    } else {
        fprintf(stderr, "shout: %s\n", shmq_last_error());
        shmq_writer_abandon(out); /* so that it does not count as a writer that has finished */
    }
    shmq_reader_close(in);
    return has_finished ? 0 : 1;
}
