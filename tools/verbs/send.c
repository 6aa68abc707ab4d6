/* shmq-send: sends arguments, a file or stdin's records to a channel. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/sender.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

static const char *file;
static bool complete;
static int64_t timeout_ns = SHMQ_FOREVER;

static int send_batch(void *writer, shmq_item *items, size_t count, size_t *sent, int64_t wait_ns)
{
    return shmq_send_batch(writer, items, count, sent, wait_ns);
}

static bool is_aborted(void *writer)
{
    uint64_t places;

    return shmq_room(writer, &places) == SHMQ_EFAILED;
}

static const struct sender_calls calls = {
    send_batch, is_aborted, hint_and_exit_code,
    "a channel's largest message is set by shmq-create's --max-size"};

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

static int run_send(const struct operands *operands)
{
    struct sender sender = {&calls, operands->values[0], operands->values + 1, .file = file,
                            .timeout_ns = timeout_ns};
    uint64_t dropped = 0;
    shmq_writer_options opening = {sizeof opening, .on_drop = count_drop, .context = &dropped};
    shmq_writer *writer;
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
    status = sender_run(&sender);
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
        "A failure says how many were sent, and leaves the channel open for the rest.",
    .example = "shmq-send jobs 'first job' 'second job'\n"
               "find . -name '*.jpg' -print0 | shmq-send photos -0 --create --complete",
    .groups = {{NULL, options}, {NULL, record_options}, OPENING_GROUPS},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_send,
};
