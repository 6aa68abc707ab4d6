/* Send each line of standard input as a message, then complete the channel. */
#include <err.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: producer CHANNEL <FILE");

    shmq_writer *writer;
    if (shmq_writer_open(argv[1], NULL, &writer) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    char *line = NULL;
    size_t allocated = 0;
    ssize_t size;
    int rc = SHMQ_OK;
    /* A send waits while the channel is full, so a slow consumer slows the producer down. */
    while (rc == SHMQ_OK && (size = getline(&line, &allocated, stdin)) > 0)
        rc = shmq_send(writer, line, size, SHMQ_FOREVER);
    free(line);

    /* Consumers get all that was sent, and then either the normal end or this error. */
    const char *error = NULL;
    if (rc != SHMQ_OK)
        error = shmq_last_error();
    else if (!feof(stdin))
        error = "cannot read standard input";
    if (error)
        warnx("%s", error);
    if (shmq_writer_complete(writer, error) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    shmq_writer_close(writer);
    return error ? 1 : 0;
}
