/* usage: source OUTPUT COUNT. Sends "0 c", "1 c" and so on, from where its last run was killed. */
#include <err.h>
#include <inttypes.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "give a channel and a count");
    uint64_t count = strtoull(argv[2], NULL, 10);
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    options.producer = "source";
    shmq_writer *w = NULL;
    int rc = shmq_writer_open(argv[1], &options, &w);
    for (uint64_t next = shmq_writer_sequence(w); rc == SHMQ_OK && next < count; next++) {
        char text[32];
        rc = shmq_send(w, text, snprintf(text, sizeof text, "%" PRIu64 " c", next), SHMQ_FOREVER);
    }
    if (rc != SHMQ_OK || shmq_writer_complete(w, NULL) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());
    shmq_writer_close(w);
}
