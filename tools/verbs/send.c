/* shmq-send: sends arguments, a file or stdin's records to a channel. */
#include <bsd/inttypes.h>
#include <ctype.h>
#include <stdlib.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/sender.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

static const char *file, *producer;
static shmq_send_options sending = SHMQ_SEND_OPTIONS_INIT;
static bool complete;
static int64_t timeout_ns = SHMQ_FOREVER;

static int send_batch(void *writer, shmq_item *items, size_t count, size_t *sent, int64_t wait_ns)
{
    int rc = SHMQ_OK;

    if (sending.delay_ns == 0 && sending.priority == 0 && sending.ttl_ns == 0) {
        for (size_t i = 0; i < count; i++)
            items[i].tag = sending.tag;
        return shmq_send_batch(writer, items, count, sent, wait_ns);
    }
    for (*sent = 0; *sent < count && rc == SHMQ_OK; *sent += rc == SHMQ_OK)
        rc = shmq_send_with(writer, items[*sent].data, items[*sent].size, &sending, wait_ns);
    return rc;
}

static bool is_aborted(void *writer)
{
    uint64_t places;

    return shmq_room(writer, &places) == SHMQ_EFAILED;
}

static const struct sender_calls calls = {
    send_batch, is_aborted, hint_and_exit_code,
    .max_size_hint = "a channel's largest message is set by shmq-create's --max-size"};

static void count_drop(void *count, const shmq_msg *dropped)
{
    (void)dropped;
    ++*(uint64_t *)count;
}

static int complete_channel(void *writer)
{
    return shmq_writer_complete(writer, NULL);
}

/* A writer that failed must not pass for one that finished: readers would take a part for all. */
static int finish(const struct sender *sender, uint64_t dropped, int status)
{
    if (dropped > 0)
        report("\"%s\" was full, so %" PRIu64 " message%s %s dropped (%s)", sender->name, dropped,
               plural(dropped), was_or_were(dropped),
               full_mode_name(shmq_writer_config(sender->writer)->full_mode));
    if (status == EXIT_SUCCESS && complete)
        status = exit_code_for(retry_while_busy(complete_channel, sender->writer, timeout_ns),
                               sender->name);
    if (status == EXIT_SUCCESS)
        shmq_writer_close(sender->writer);
    else
        shmq_writer_abandon(sender->writer);
    return status;
}

/* An input that ends before the count is not the one that was counted, and none of it was sent. */
static int report_skipped(const struct sender *sender)
{
    if (sender->skipped < sender->skip) {
        report("cannot resume \"%s\" on \"%s\": it has had %" PRIu64
               " message%s admitted, and this "
               "input has only %" PRIu64,
               producer, sender->name, sender->skip, plural(sender->skip), sender->skipped);
        hint("a new input needs a new name, or \"shmq-drain %s --forget-producer %s\"",
             sender->name, producer);
        return EXIT_FAILURE;
    }
    if (sender->skipped > 0)
        report("skipped %" PRIu64 " that \"%s\" had already sent, and sent %" PRIu64,
               sender->skipped, producer, sender->sent);
    return EXIT_SUCCESS;
}

static int run_send(const struct operands *operands)
{
    struct sender sender = {&calls, operands->values[0], operands->values + 1, .file = file,
                            .timeout_ns = timeout_ns};
    uint64_t dropped = 0;
    shmq_writer_options opening = {sizeof opening, .on_drop = count_drop, .context = &dropped,
                                   .producer = producer};
    shmq_writer *writer;

    if (sending.ttl_ns > 0 && sending.ttl_ns <= sending.delay_ns)
        return usage_error("--ttl counts from the send, so it must be longer than --delay");

    int status = sender_open_input(&sender);
    if (status != EXIT_SUCCESS)
        return status;
    opening.cancel = catch_stop_signals();
    opening.lock_wait_ns = lock_wait_for(timeout_ns);
    status = open_writer_with(sender.name, opening, &writer);
    if (status != EXIT_SUCCESS)
        return status;
    sender.writer = writer;
    sender.max_size = shmq_writer_config(writer)->max_size;
    sender.skip = shmq_writer_sequence(writer);
    status = sender_run(&sender);
    if (status == EXIT_SUCCESS)
        status = report_skipped(&sender);
    return finish(&sender, dropped, status);
}

static const struct verb_option options[] = {
    {"file", "FILE", "send the whole of FILE as one message; - is stdin", set_only_file,
     .target = &file},
    {"timeout", "TIME", "give up, with exit code 3, when a message has waited this long for room",
     set_time, .target = &timeout_ns},
    {"complete", NULL, "complete the channel afterwards, if everything was sent", set_flag,
     .target = &complete},
    SPIN_OPTION,
    {"producer", "PRODUCER",
     "first skip as many messages as this name has ever had admitted, so that a second run resumes",
     set_text, .target = &producer},
    {0},
};

/* set_number() stops at 63 bits. */
static const char *set_tag(const struct verb_option *option, const char *text)
{
    int error;

    *(uint64_t *)option->target = strtou(text, NULL, 10, 0, UINT64_MAX, &error);
    return error == 0 && isdigit((unsigned char)text[0]) ? NULL : "a whole number below 2^64";
}

static const struct verb_option message_options[] = {
    {"delay", "TIME", "no reader gets it sooner than this", set_time, .target = &sending.delay_ns},
    {"priority", "N", "from 0 to 255; higher goes first (0)", set_number32, &sending.priority,
     .max = 255},
    {"ttl", "TIME", "discard and count it, if no reader has taken it this long after the send",
     set_time, &sending.ttl_ns, .min = 1},
    {"tag", "N", "a number that readers find beside it (0)", set_tag, .target = &sending.tag},
    {0},
};

const struct verb send_verb = {
    .name = "send",
    .summary = "send arguments, a file or the lines of stdin",
    .usage = "NAME [MESSAGE...]",
    .description =
        "Send each MESSAGE or, with none, each record of stdin as it arrives. A record is a line "
        "without its newline; its bytes pass through unchanged. Put -- before a MESSAGE that "
        "starts with a dash.\n"
        "A failure says how many were sent, and leaves the channel open for the rest. With "
        "--producer, running it again on the same input delivers each record exactly once, however "
        "often it is killed.",
    .example = "shmq-send jobs 'first job' 'second job'\n"
               "find . -name '*.jpg' -print0 | shmq-send photos -0 --create --complete",
    .groups = {{NULL, options},
               {NULL, record_options},
               {"For each message", message_options},
               OPENING_GROUPS},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_send,
};
