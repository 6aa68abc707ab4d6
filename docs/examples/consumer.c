/*
 * Count the words and bytes of each message until the channel ends, printing "ID WORDS BYTES".
 * Run as many as you like: each message goes to one of them.
 */
#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <shmq/shmq.h>
#include <stdio.h>

static size_t count_words(const unsigned char *text, size_t size)
{
    size_t words = 0;
    for (size_t i = 0; i < size; i++)
        words += !isspace(text[i]) && (i == 0 || isspace(text[i - 1]));
    return words;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: consumer CHANNEL");

    shmq_reader *reader;
    if (shmq_reader_open(argv[1], NULL, &reader) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    shmq_msg msg;
    int rc;
    while ((rc = shmq_recv(reader, &msg, SHMQ_FOREVER)) == SHMQ_OK) {
        /* msg.data points into the channel, and stays valid until the ack. */
        printf("%" PRIu64 " %zu %zu\n", msg.id, count_words(msg.data, msg.size), msg.size);

        /* Ack only once the result is out. If this process dies first, another gets the message.
         * A death between the two repeats a result, which its id gives away. */
        if (fflush(stdout) != 0 || ferror(stdout))
            err(1, "cannot write a result");
        if (shmq_ack(reader, &msg) != SHMQ_OK)
            warnx("%s", shmq_last_error());
    }
    if (rc != SHMQ_ECLOSED)
        warnx("%s", shmq_last_error());

    shmq_reader_close(reader);
    return rc == SHMQ_ECLOSED ? 0 : 1;
}
