/*
 * A participant for the tests to look at, stop and kill. It takes something from a channel, says
 * "ready", and keeps it until stdin ends.
 *
 * Usage: holder NAME lease COUNT | NAME dead-letter[-all] REASON | NAME reserve SIZE | NAME lock -
 *               | NAME readers-lock - | NAME forward-and-keep OUTPUT
 */
#include <shmq/shmq.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void check(int rc)
{
    if (rc != SHMQ_OK) {
        fprintf(stderr, "holder: %s\n", shmq_last_error());
        exit(EXIT_FAILURE);
    }
}

static void stay(int signal)
{
    char byte;

    if (write(STDOUT_FILENO, "ready\n", 6) == 6)
        while (read(STDIN_FILENO, &byte, 1) > 0)
            continue;
    _exit(128 + signal);
}

/* A small payload is copied under the writers' lock, so one that faults keeps the lock. */
static void keep_lock(shmq_writer *writer)
{
    signal(SIGSEGV, stay);
    check(shmq_send(writer, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
                    SHMQ_FOREVER));
}

/* So is a note under the readers' lock. */
static void keep_readers_lock(shmq_reader *reader, const shmq_msg *msg)
{
    signal(SIGSEGV, stay);
    check(shmq_annotate(reader, msg, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

/* The output must remember an input for as long as a lost lease on it is held. */
static void forward_and_keep(const char *name, shmq_reader *reader, shmq_writer *writer)
{
    shmq_msg lost, again;

    check(shmq_recv(reader, &lost, SHMQ_FOREVER));
    shmq_drain_options options = {sizeof options, SHMQ_DRAIN_REQUEUE, lost.id, .older_than_ns = -1};
    check(shmq_drain(name, &options, NULL));
    check(shmq_recv(reader, &again, SHMQ_FOREVER));
    check(shmq_forward(reader, &again, writer, again.data, again.size, SHMQ_FOREVER));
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
    } else if (strcmp(argv[2], "lock") == 0) {
        check(shmq_writer_open(argv[1], NULL, &writer));
        keep_lock(writer);
    } else if (strcmp(argv[2], "readers-lock") == 0) {
        check(shmq_reader_open(argv[1], NULL, &reader));
        check(shmq_recv(reader, &msg, SHMQ_FOREVER));
        keep_readers_lock(reader, &msg);
    } else if (strcmp(argv[2], "forward-and-keep") == 0) {
        check(shmq_reader_open(argv[1], NULL, &reader));
        check(shmq_writer_open(argv[3], NULL, &writer));
        forward_and_keep(argv[1], reader, writer);
    } else if (strcmp(argv[2], "lease") == 0) {
        check(shmq_reader_open(argv[1], NULL, &reader));
        for (unsigned long count = strtoul(argv[3], NULL, 10); count > 0; count--)
            check(shmq_recv(reader, &msg, SHMQ_FOREVER));
    } else {
        check(shmq_reader_open(argv[1], NULL, &reader));
        check(shmq_recv(reader, &msg, SHMQ_FOREVER));
        do
            check(shmq_dead_letter(reader, &msg, argv[3]));
        while (strcmp(argv[2], "dead-letter-all") == 0 &&
               shmq_recv(reader, &msg, SHMQ_NOWAIT) == SHMQ_OK);
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    shmq_reader_close(reader);
    shmq_writer_close(writer);
    return EXIT_SUCCESS;
}
