/* Print a topic's events from now on, through a channel that lasts only as long as this process. */
#include <err.h>
#include <shmq/topic.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: subscriber TOPIC");

    char channel[SHMQ_NAME_MAX + 1];
    snprintf(channel, sizeof channel, "%.180s.%d", argv[1], getpid());

    /* However this process ends, it holds no publisher up and leaves no channel behind. */
    shmq_config config = SHMQ_CONFIG_INIT;
    shmq_subscribe_options how = SHMQ_SUBSCRIBE_OPTIONS_INIT;
    how.slow = SHMQ_SLOW_DISCONNECT;
    how.lifetime = SHMQ_TEMPORARY;
    how.create = &config;

    shmq_topic *topic;
    shmq_reader *reader;
    if (shmq_topic_open(argv[1], NULL, &topic) != SHMQ_OK ||
        shmq_subscribe(topic, channel, &how) != SHMQ_OK ||
        shmq_reader_open(channel, NULL, &reader) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    shmq_msg msg;
    int rc;
    while ((rc = shmq_recv(reader, &msg, SHMQ_FOREVER)) == SHMQ_OK) {
        printf("%.*s\n", (int)msg.size, (const char *)msg.data);
        if (fflush(stdout) != 0 || ferror(stdout))
            err(1, "cannot write");
        shmq_ack(reader, &msg);
    }
    if (rc != SHMQ_ECLOSED)
        warnx("%s", shmq_last_error()); /* such as having been too slow */

    shmq_reader_close(reader);
    shmq_topic_close(topic);
    return rc == SHMQ_ECLOSED ? 0 : 1;
}
