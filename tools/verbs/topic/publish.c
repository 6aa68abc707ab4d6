/* shmq-topic publish: publishes arguments, a file or stdin's records, and adds up the reports. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json.h"
#include "common/messages.h"
#include "common/records.h"
#include "common/signals.h"
#include "verbs/topic/topic.h"

enum {
    IDLE_CHECK_MS = 200,
    EVENT_MAX = 1 << 30, /* no channel takes more */
};

static const char *file;
static bool complete, as_json;
static int64_t timeout_ns = SHMQ_FOREVER;

struct publisher {
    shmq_topic *topic;
    const char *name;
    uint64_t published, delivered, dropped, disconnected, pending;
};

static int publish(struct publisher *p, const void *data, size_t size)
{
    shmq_publish_report outcome = SHMQ_PUBLISH_REPORT_INIT;
    int rc = shmq_publish(p->topic, data, size, &outcome, timeout_ns);

    p->published += rc == SHMQ_OK;
    p->delivered += outcome.delivered;
    p->dropped += outcome.dropped;
    p->disconnected += outcome.disconnected;
    p->pending = outcome.pending;
    return exit_code_for_topic(rc, p->name);
}

/* While the input is silent, notice the topic's end, and let go of the channels that have left. */
static int read_more(struct publisher *p, struct record_reader *input)
{
    struct pollfd ready = {.fd = input->fd, .events = POLLIN};
    int rc = SHMQ_OK;

    while (rc != SHMQ_EFAILED && stop_signal() == 0 && poll(&ready, 1, IDLE_CHECK_MS) == 0)
        rc = shmq_publish_rest(p->topic, NULL, 0, NULL, SHMQ_NOWAIT);
    if (rc == SHMQ_EFAILED)
        return exit_code_for_topic(rc, p->name);

    int error = stop_signal() == 0 ? record_fill_blocking(input) : EINTR;
    if (error != 0 && stop_signal() == 0)
        report("cannot read %s: %s", file != NULL ? file : "stdin", strerror(error));
    return stop_signal() != 0 ? EXIT_SIGNAL + stop_signal() : error != 0;
}

static int refuse_record(const struct publisher *p, enum record_result result)
{
    report("cannot publish record %" PRIu64 " to \"%s\": %s", p->published + 1, p->name,
           result == RECORD_TRUNCATED ? "the input ends inside it" : "it is over 1G");
    return EXIT_FAILURE;
}

static int publish_records(struct publisher *p, struct record_reader *input)
{
    int status = EXIT_SUCCESS;
    enum record_result result;
    struct span record;

    while (status == EXIT_SUCCESS && (result = record_next(input, &record)) != RECORD_END)
        status = result == RECORD_OK     ? publish(p, record.data, record.size)
                 : result == RECORD_MORE ? read_more(p, input)
                                         : refuse_record(p, result);
    return status;
}

static int publish_whole(struct publisher *p, struct record_reader *input)
{
    int status = EXIT_SUCCESS;

    while (status == EXIT_SUCCESS && !input->buffer.ended)
        status = input->buffer.bytes.size <= EVENT_MAX ? read_more(p, input)
                                                       : refuse_record(p, RECORD_TOO_BIG);
    return status == EXIT_SUCCESS ? publish(p, input->buffer.bytes.data, input->buffer.bytes.size)
                                  : status;
}

static int publish_input(struct publisher *p)
{
    struct record_reader input = {STDIN_FILENO, chosen_format(), .limit = EVENT_MAX};

    if (file != NULL && strcmp(file, "-") != 0 && (input.fd = open(file, O_RDONLY)) < 0) {
        report("cannot read \"%s\": %s", file, strerror(errno));
        return EXIT_FAILURE;
    }

    int status = file != NULL ? publish_whole(p, &input) : publish_records(p, &input);
    record_reader_free(&input);
    return status;
}

static void print_totals(const struct publisher *p)
{
    if (as_json) {
        json_t *totals = must(json_object());

        put_count(totals, "published", p->published);
        put_count(totals, "delivered", p->delivered);
        put_count(totals, "dropped", p->dropped);
        put_count(totals, "disconnected", p->disconnected);
        put_count(totals, "pending", p->pending);
        print_json(stdout, totals);
        return;
    }
    report("%" PRIu64 " published: %" PRIu64 " delivered, %" PRIu64 " dropped, %" PRIu64
           " disconnected",
           p->published, p->delivered, p->dropped, p->disconnected);
    if (p->pending > 0)
        report("event %" PRIu64 " did not reach %" PRIu64 " subscription%s; any others have it",
               p->published + 1, p->pending, plural(p->pending));
}

int run_publish(shmq_topic *topic, const char *name, char **messages)
{
    struct publisher p = {.topic = topic, .name = name};
    int status = *messages == NULL ? publish_input(&p) : EXIT_SUCCESS;

    for (; *messages != NULL && status == EXIT_SUCCESS; messages++)
        status = publish(&p, *messages, strlen(*messages));
    if (status == EXIT_SUCCESS && complete)
        status = exit_code_for_topic(shmq_topic_complete(topic, NULL), name);
    print_totals(&p);
    return status;
}

const struct verb_option publish_options[] = {
    {"file", "FILE", "publish the whole of FILE as one event; - is stdin", set_only_file,
     .target = &file},
    {"timeout", "TIME", "give up, with exit code 3, when an event has waited this long for room",
     set_time, .target = &timeout_ns},
    {"complete", NULL, "complete the topic afterwards, if everything was published", set_flag,
     .target = &complete},
    {"json", NULL, "print the totals on stdout, as JSON", set_flag, .target = &as_json},
    {0},
};
