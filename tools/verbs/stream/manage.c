/* shmq-stream's actions that move no messages: creating, subscribing, seeking and completing. */
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "common/messages.h"
#include "common/settings.h"
#include "os/clock.h"
#include "verbs/stream/stream.h"
#include "verbs/verbs.h"

#define END_CHECK_NS SHMQ_MS(10)

static int compare_configs(const char *name, const shmq_stream_config *has,
                           const shmq_stream_config *wants)
{
    const struct setting fields[] = {
        {"memory", has->memory, roundup(wants->memory, 64), number_text},
        {"capacity", has->capacity, wants->capacity, number_text},
        {"max-size", has->max_size, wants->max_size, number_text},
        {"single-writer", has->flags & SHMQ_SINGLE_WRITER, SHMQ_SINGLE_WRITER, flag_text},
        {"mode", has->mode, wants->mode, mode_text},
        {"group", has->group, wants->group, number_text},
        {"containers", has->flags & SHMQ_CONTAINERS, SHMQ_CONTAINERS, flag_text},
        {"max-subscriptions", has->max_subscriptions, wants->max_subscriptions, number_text},
        {"max-participants", has->max_participants, wants->max_participants, number_text},
    };
    int status = compare_settings(name, fields, sizeof fields / sizeof fields[0]);

    if (status != EXIT_SUCCESS)
        hint("settings are fixed at creation; \"shmq-stream rm %s\" makes way for a new stream",
             name);
    return status;
}

int stream_create(char **operands)
{
    const char *name = operands[0];
    shmq_stream_status *existing;
    int rc = shmq_stream_create(name, &request.config);

    if (rc != SHMQ_EEXIST)
        return exit_code_for_stream(rc, name);
    if (!request.if_missing) {
        report("%s", shmq_last_error());
        hint("--if-missing accepts it, and \"shmq-stream rm %s\" removes it", name);
        return EXIT_FAILURE;
    }
    rc = shmq_stream_stat(name, 0, &existing);
    if (rc != SHMQ_OK)
        return exit_code_for_stream(rc, name);

    int status = compare_configs(name, existing->config, &request.config);
    shmq_stream_status_free(existing);
    return status;
}

int stream_subscribe(char **operands)
{
    const char *name = operands[0];

    if (refuse_settings_without_create() != EXIT_SUCCESS)
        return EXIT_USAGE;

    int rc = request.create ? shmq_stream_create(name, &request.config) : SHMQ_OK;
    if (rc == SHMQ_OK || rc == SHMQ_EEXIST)
        rc = shmq_stream_subscribe(name, operands[1], &request.subscription);

    int status = exit_code_for_stream(rc, name);
    if (rc == SHMQ_EEXIST)
        hint("after \"shmq-stream unsubscribe %s %s\", it can be made with another policy", name,
             operands[1]);
    return status;
}

int stream_unsubscribe(char **operands)
{
    return exit_code_for_stream(shmq_stream_unsubscribe(operands[0], operands[1]), operands[0]);
}

/* The position may be given as --from too, as it is for subscribe. */
int stream_seek(char **operands)
{
    const char *text = operands[2];
    uint64_t position = request.subscription.from;

    if ((text != NULL) == option_given("from"))
        return usage_error("seek takes one position: next, oldest or a message's id");

    const char *expected = text != NULL ? parse_position(text, &position) : NULL;
    if (expected != NULL)
        return usage_error("a position is %s, not \"%s\"", expected, text);
    return exit_code_for_stream(shmq_stream_seek(operands[0], operands[1], position), operands[0]);
}

/* The state would not tell, once the stream has been completed with an error. */
static bool is_draining(const shmq_stream_status *status)
{
    return status->memory_held > 0 && !status->aborted;
}

/* Look at the completed stream until it has drained, or timeout_ns has passed. */
static int await_end(const char *name, int64_t timeout_ns, shmq_stream_status **out)
{
    const struct timespec pause = clock_timespec(END_CHECK_NS);
    int64_t began_ns = clock_now_ns();
    int rc;

    while ((rc = shmq_stream_stat(name, 0, out)) == SHMQ_OK && is_draining(*out) &&
           (timeout_ns == SHMQ_FOREVER || clock_now_ns() - began_ns < timeout_ns)) {
        shmq_stream_status_free(*out);
        nanosleep(&pause, NULL);
    }
    return rc;
}

static int judge_end(const char *name, const shmq_stream_status *end)
{
    report_if_error_lost(name, end->error, request.error);
    if (!option_given("wait"))
        return EXIT_SUCCESS;
    if (is_draining(end)) {
        report("\"%s\" still has messages that a blocking subscription has yet to ack", name);
        return hint_and_exit_code_for_stream(SHMQ_ETIMEDOUT, name);
    }
    if (end->aborted || (end->state == SHMQ_STATE_FAILED && request.error == NULL)) {
        report("\"%s\" has failed: %s", name, end->error);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int stream_complete(char **operands)
{
    const char *name = operands[0];
    shmq_stream_status *end;

    if (option_given("timeout") && !option_given("wait"))
        return usage_error("--timeout limits --wait, which was not given");
    if (refuse_together((const char *[]){"abort", "wait", NULL}) != EXIT_SUCCESS)
        return EXIT_USAGE;

    const char *reason = request.error != NULL ? request.error : "no reason given";
    int rc =
        request.abort ? shmq_stream_abort(name, reason) : shmq_stream_complete(name, request.error);
    if (rc != SHMQ_OK)
        return exit_code_for_stream(rc, name);
    rc = await_end(name, option_given("timeout") ? request.timeout_ns : request.wait_ns, &end);
    if (rc != SHMQ_OK) /* its owner may have removed it on seeing the end */
        return option_given("wait") ? exit_code_for_stream(rc, name) : EXIT_SUCCESS;

    int status = judge_end(name, end);
    shmq_stream_status_free(end);
    return status;
}
