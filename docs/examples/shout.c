/* A program for shmq-run --worker: it sends each message on in capitals. */
#include <ctype.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

static int shout(const shmq_msg *msg, shmq_writer *out)
{
    shmq_buffer buffer;
    int rc = shmq_reserve(out, msg->size, &buffer, SHMQ_FOREVER);
    if (rc != SHMQ_OK)
        return rc;
    for (size_t i = 0; i < msg->size; i++)
        ((char *)buffer.data)[i] = (char)toupper(((const unsigned char *)msg->data)[i]);
    return shmq_commit(out, &buffer, SHMQ_FOREVER);
}

int main(void)
{
    shmq_reader *in = NULL;
    shmq_writer *out = NULL;
    shmq_msg msg;
    int rc = shmq_reader_open(getenv("SHMQ_IN"), NULL, &in);
    if (rc == SHMQ_OK)
        rc = shmq_writer_open(getenv("SHMQ_OUT"), NULL, &out);

    /* Send, then ack: a crash between the two repeats a result, and none loses one. */
    while (rc == SHMQ_OK && (rc = shmq_recv(in, &msg, SHMQ_FOREVER)) == SHMQ_OK &&
           (rc = shout(&msg, out)) == SHMQ_OK)
        rc = shmq_ack(in, &msg);

    /* The supervisor completes $SHMQ_OUT, once every worker has ended. */
    if (rc != SHMQ_ECLOSED)
        fprintf(stderr, "shout: %s\n", shmq_last_error());
    shmq_writer_close(out);
    shmq_reader_close(in);
    return rc == SHMQ_ECLOSED ? 0 : 1;
}
