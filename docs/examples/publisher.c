/* Publish each argument, say what became of it, and complete the topic. */
#include <err.h>
#include <shmq/topic.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: publisher TOPIC [EVENT...]");

    shmq_topic *topic;
    if (shmq_topic_open(argv[1], NULL, &topic) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    for (int i = 2; i < argc; i++) {
        shmq_publish_report report = SHMQ_PUBLISH_REPORT_INIT;
        if (shmq_publish(topic, argv[i], strlen(argv[i]), &report, SHMQ_FOREVER) != SHMQ_OK)
            errx(1, "%s", shmq_last_error());
        printf("%s: %u delivered, %u dropped, %u disconnected\n", argv[i], report.delivered,
               report.dropped, report.disconnected);
    }
    if (shmq_topic_complete(topic, NULL) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());
    shmq_topic_close(topic);
    return 0;
}
