/*
 * Sends and shows tags, which the tools do not.
 *
 * Usage: tagger NAME TAG...  sends an empty message with each tag
 *        tagger NAME         prints each message's tag, until the end
 */
#include <inttypes.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

static int send_tags(const char *name, char **tags)
{
    shmq_writer *writer = NULL;
    int rc = shmq_writer_open(name, NULL, &writer);

    for (; rc == SHMQ_OK && *tags != NULL; tags++)
        rc = shmq_send_tagged(writer, "", 0, strtoull(*tags, NULL, 10), SHMQ_FOREVER);
    shmq_writer_close(writer);
    return rc;
}

static int print_tags(const char *name)
{
    shmq_reader *reader = NULL;
    shmq_msg msg;
    int rc = shmq_reader_open(name, NULL, &reader);

    while (rc == SHMQ_OK && (rc = shmq_recv(reader, &msg, SHMQ_FOREVER)) == SHMQ_OK) {
        printf("%" PRIu64 "\n", msg.tag);
        rc = shmq_ack(reader, &msg);
    }
    shmq_reader_close(reader);
    return rc == SHMQ_ECLOSED ? SHMQ_OK : rc;
}

int main(int argc, char **argv)
{
    if ((argc > 2 ? send_tags(argv[1], argv + 2) : print_tags(argv[1])) == SHMQ_OK)
        return EXIT_SUCCESS;
    fprintf(stderr, "tagger: %s\n", shmq_last_error());
    return EXIT_FAILURE;
}
