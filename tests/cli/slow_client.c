/*
 * slow_client NAME: starts four calls with room for one reply, and collects none until its stdin
 * ends. Then it prints the size of each.
 */
#include <err.h>
#include <shmq/call.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    shmq_client_options options = {sizeof options, .max_reply_size = 4096, .reply_memory = 4096};
    shmq_client *c;
    int rc = shmq_client_open(argv[argc - 1], &options, &c);
    for (int i = 0; i < 4 && rc == SHMQ_OK; i++)
        rc = shmq_call_start(c, "4096", 4, 0, SHMQ_FOREVER, NULL);
    if (rc != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    while (getchar() != EOF)
        continue;
    for (shmq_result result; shmq_call_next(c, &result, SHMQ_FOREVER) == SHMQ_OK;)
        printf("%zu%s\n", result.size, result.reason);
    shmq_client_close(c);
    return 0;
}
