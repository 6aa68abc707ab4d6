/* shmq-stream recv: prints a subscription's messages, and tells of gaps and repeats on stderr. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/messages.h"
#include "common/printer.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/stream/stream.h"

struct receiver {
    struct printer printer; /* first, so that its calls can find the rest */
    shmq_stream_reader *reader;
    size_t batch_limit;
    bool expects_gaps; /* it asked for only the latest */
    bool started;
};

static void report_gap_or_repeat(struct receiver *receiver, int rc)
{
    const char *name = receiver->printer.name;
    const shmq_msg *first = &receiver->printer.batch[0];
    uint64_t missed = receiver->expects_gaps ? 0 : shmq_stream_missed(receiver->reader);

    if (missed > 0 && rc == SHMQ_OK)
        report("missed %" PRIu64 " message%s of \"%s\" before message %" PRIu64, missed,
               plural(missed), name, first->id);
    else if (missed > 0)
        report("missed the last %" PRIu64 " message%s of \"%s\"", missed, plural(missed), name);
    if (rc == SHMQ_OK && !receiver->started && first->deliveries > 1)
        report("resuming \"%s\" at message %" PRIu64
               ", which an earlier reader got but did not ack",
               name, first->id);
    receiver->started |= rc == SHMQ_OK;
}

static int receive(struct printer *printer, int64_t wait_ns)
{
    struct receiver *receiver = (struct receiver *)printer;
    int rc = shmq_stream_recv_batch(receiver->reader, printer->batch,
                                    MIN(receiver->batch_limit, printer->wanted), &printer->held,
                                    wait_ns);

    report_gap_or_repeat(receiver, rc);
    if (rc == SHMQ_OK)
        return PRINTER_RECEIVED;
    if (rc == SHMQ_ETIMEDOUT)
        return PRINTER_NOTHING_YET;
    return rc == SHMQ_ECLOSED ? EXIT_SUCCESS : exit_code_for_stream(rc, printer->name);
}

static int ack(struct printer *printer, size_t count)
{
    struct receiver *receiver = (struct receiver *)printer;

    receiver->batch_limit = printer_next_limit(printer, receiver->batch_limit, PRINTER_BATCH_MAX);
    return exit_code_for_stream(shmq_stream_ack(receiver->reader, &printer->batch[count - 1]),
                                printer->name);
}

/* The policy of the durable subscription, or otherwise of the one that is to be made. */
static shmq_stream_slow find_policy(const char *name, const char *subscription)
{
    shmq_stream_slow slow = request.subscription.slow;
    shmq_stream_status *status;

    if (subscription == NULL)
        return option_given("slow") ? slow : SHMQ_STREAM_SKIP;
    if (option_given("slow") || shmq_stream_stat(name, 0, &status) != SHMQ_OK)
        return slow;
    for (size_t i = 0; i < status->subscription_count; i++)
        if (strcmp(status->subscriptions[i].name, subscription) == 0)
            slow = status->subscriptions[i].slow;
    shmq_stream_status_free(status);
    return slow;
}

static int check_usage(const char *subscription)
{
    if (subscription == NULL && option_given("standby"))
        return usage_error("--standby waits for a subscription's reader, so it needs SUB");
    if (subscription != NULL && !request.create && (option_given("slow") || option_given("from")))
        return usage_error("--%s is a setting for a new subscription, so with SUB it needs "
                           "--create; \"shmq-stream seek\" moves one that exists",
                           option_given("slow") ? "slow" : "from");
    return refuse_settings_without_create();
}

static int open_subscription(struct receiver *receiver, const char *name, const char *subscription)
{
    shmq_stream_subscribe_options how = request.subscription;
    shmq_stream_reader_options opening = {
        sizeof opening,
        .spin = (uint32_t)spin_choice,
        .create = request.create ? &request.config : NULL,
        .wait_ns = request.wait_ns,
        .cancel = catch_stop_signals(),
        .subscribe = subscription == NULL || request.create ? &how : NULL,
        .standby_ns = request.standby_ns == SHMQ_FOREVER ? request.timeout_ns : request.standby_ns,
    };

    how.slow = find_policy(name, subscription);

    int rc = shmq_stream_reader_open(name, subscription, &opening, &receiver->reader);
    int status = exit_code_for_stream(rc, name);
    if (rc == SHMQ_EBUSY && subscription != NULL && !option_given("standby"))
        hint("if the subscription has a reader, --standby waits for it to go");
    /* Asked again, since the stream may have come only during --wait. */
    receiver->expects_gaps = find_policy(name, subscription) == SHMQ_STREAM_LATEST;
    return status;
}

int stream_recv(char **operands)
{
    static struct receiver receiver;
    const char *name = operands[0];
    int status = check_usage(operands[1]);

    if (status == EXIT_SUCCESS)
        status = open_subscription(&receiver, name, operands[1]);
    if (status != EXIT_SUCCESS)
        return status;
    receiver.batch_limit = 1;
    receiver.printer = (struct printer){receive, ack, name, .wanted = request.count,
                                        .timeout_ns = request.timeout_ns};
    status = printer_run(&receiver.printer);
    if (status == EXIT_TIMED_OUT)
        report("no message came from \"%s\" in %s", name, time_text(request.timeout_ns).text);
    shmq_stream_reader_close(receiver.reader);
    return status;
}
