/*
 * usage: copier FROM TO. Makes a channel like another, from each config that the library gives out.
 * It is built against release 0.1, whose shmq_config is smaller, and run with today's library.
 */
#include <shmq/shmq.h>
#include <stdio.h>
#include <string.h>

static int create_like(const char *name, const shmq_config *given)
{
    struct {
        shmq_config config;
        unsigned char neighbours[64];
    } frame;
    memset(&frame, 0xa5, sizeof frame);
    frame.config = *given;
    int rc = shmq_create(name, &frame.config);
    return rc == SHMQ_OK ? shmq_unlink(name) : rc;
}

int main(int argc, char **argv)
{
    shmq_writer *w = NULL;
    shmq_reader *r = NULL;
    shmq_status *status = NULL;
    bool failed =
        argc != 3 || shmq_writer_open(argv[1], NULL, &w) || shmq_reader_open(argv[1], NULL, &r) ||
        shmq_stat(argv[1], 0, &status) || create_like(argv[2], shmq_writer_config(w)) ||
        create_like(argv[2], shmq_reader_config(r)) || create_like(argv[2], status->config);
    if (failed)
        fprintf(stderr, "%s\n", shmq_last_error());
    shmq_status_free(status);
    shmq_reader_close(r);
    shmq_writer_close(w);
    return failed;
}
