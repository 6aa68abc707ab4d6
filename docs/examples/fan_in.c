/* Print "CHANNEL: MESSAGE" for the messages of several channels, until all have ended. */
#include <err.h>
#include <shmq/shmq.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    size_t count = (size_t)argc - 1;
    if (argc < 2 || count > SHMQ_SELECT_MAX)
        errx(2, "usage: fan_in CHANNEL...");

    shmq_case cases[SHMQ_SELECT_MAX] = {{0}};
    for (size_t i = 0; i < count; i++)
        if (shmq_reader_open(argv[i + 1], NULL, &cases[i].reader) != SHMQ_OK)
            errx(1, "%s", shmq_last_error());

    for (size_t open = count; open > 0;) {
        size_t ready;
        if (shmq_select(cases, count, &ready, NULL, SHMQ_FOREVER) != SHMQ_OK)
            errx(1, "%s", shmq_last_error());

        /* Another reader may have been quicker, so this must not wait. */
        shmq_msg msg;
        int rc = shmq_recv(cases[ready].reader, &msg, SHMQ_NOWAIT);
        if (rc == SHMQ_OK) {
            printf("%s: %.*s\n", argv[ready + 1], (int)msg.size, (const char *)msg.data);
            if (fflush(stdout) != 0 || ferror(stdout))
                err(1, "cannot write");
            shmq_ack(cases[ready].reader, &msg);
        } else if (rc == SHMQ_ECLOSED) {
            shmq_reader_close(cases[ready].reader);
            cases[ready].reader = NULL; /* a case with no handle is skipped */
            open--;
        } else if (rc != SHMQ_ETIMEDOUT) {
            errx(1, "%s", shmq_last_error());
        }
    }
    return 0;
}
