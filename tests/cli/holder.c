/*
 * A participant for the tests to look at, stop and kill. It takes something from a channel, says
 * "ready", and keeps it until stdin ends.
 *
 * Usage: holder NAME lease COUNT | NAME dead-letter REASON | NAME reserve SIZE
 */
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int rc)
{
    if (rc != SHMQ_OK) {
        fprintf(stderr, "holder: %s\n", shmq_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    shmq_writer *writer = NULL;
    shmq_reader *reader = NULL;
    shmq_buffer buffer;
    shmq_msg msg;

    if (argc != 4)
        return EXIT_FAILURE;
    if (strcmp(argv[2], "reserve") == 0) {
        check(shmq_writer_open(argv[1], NULL, &writer));
        check(shmq_reserve(writer, strtoul(argv[3], NULL, 10), &buffer, SHMQ_FOREVER));
    } else if (strcmp(argv[2], "lease") == 0) {
        check(shmq_reader_open(argv[1], NULL, &reader));
        for (unsigned long count = strtoul(argv[3], NULL, 10); count > 0; count--)
            check(shmq_recv(reader, &msg, SHMQ_FOREVER));
    } else {
        check(shmq_reader_open(argv[1], NULL, &reader));
        check(shmq_recv(reader, &msg, SHMQ_FOREVER));
        check(shmq_dead_letter(reader, &msg, argv[3]));
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    shmq_reader_close(reader);
    shmq_writer_close(writer);
    return EXIT_SUCCESS;
}
