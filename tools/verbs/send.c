/* shmq-send: sends arguments, a file or stdin's records to a channel. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

enum {
    BATCH_MAX = 256,
    IDLE_CHECK_MS = 200
};

static const char *file;
static bool complete;
static int64_t timeout_ns = SHMQ_FOREVER;

struct sender {
    const char *name;
    shmq_writer *writer;
    uint64_t max_size;
    uint64_t sent, dropped;
};

static void count_drop(void *context, const shmq_msg *dropped)
{
    (void)dropped;
    ((struct sender *)context)->dropped++;
}

static const char *was_or_were(uint64_t count)
{
    return count == 1 ? "was" : "were";
}

/* --timeout is for each message, where a batch has one for all: so only single sends wait. */
static int send_some(shmq_writer *writer, shmq_item *items, size_t count, size_t *sent)
{
    if (timeout_ns == SHMQ_FOREVER)
        return shmq_send_batch(writer, items, count, sent, SHMQ_FOREVER);

    int rc = shmq_send_batch(writer, items, 1, sent, timeout_ns);
    if (rc != SHMQ_OK || count == 1)
        return rc;
    rc = shmq_send_batch(writer, items + 1, count - 1, sent, SHMQ_NOWAIT);
    ++*sent;
    return rc == SHMQ_ETIMEDOUT ? SHMQ_OK : rc;
}

static int send_items(struct sender *sender, shmq_item *items, size_t count)
{
    int rc = SHMQ_OK;

    for (size_t done = 0, sent = 0; done < count && rc == SHMQ_OK; done += sent) {
        rc = send_some(sender->writer, items + done, count - done, &sent);
        sender->sent += sent;
    }
    if (rc == SHMQ_OK)
        return EXIT_SUCCESS;
    report("%s; %" PRIu64 " %s sent before that",
           rc == SHMQ_ECANCELED ? "stopped by a signal" : shmq_last_error(), sender->sent,
           was_or_were(sender->sent));
    return hint_and_exit_code(rc, sender->name);
}

/* what is "line", "argument" and so on. */
static int refuse_oversized(const struct sender *sender, const char *what)
{
    report("cannot send %s %" PRIu64 " to \"%s\": it is over the max-size of %" PRIu64
           " bytes; %" PRIu64 " %s sent before it",
           what, sender->sent + 1, sender->name, sender->max_size, sender->sent,
           was_or_were(sender->sent));
    hint("a channel's largest message is set by shmq-create's --max-size");
    return EXIT_FAILURE;
}

static int send_arguments(struct sender *sender, char **arguments)
{
    int status = EXIT_SUCCESS;

    for (; *arguments != NULL && status == EXIT_SUCCESS; arguments++) {
        shmq_item item = {.data = *arguments, .size = strlen(*arguments)};

        status = item.size > sender->max_size ? refuse_oversized(sender, "argument")
                                              : send_items(sender, &item, 1);
    }
    return status;
}

/* Read more input, but do not sit on a silent one after the channel has been aborted. */
static int await_input(struct sender *sender, struct record_reader *input)
{
    struct pollfd ready = {.fd = input->fd, .events = POLLIN};
    uint64_t places;

    while (stop_signal() == 0 && poll(&ready, 1, IDLE_CHECK_MS) == 0)
        if (shmq_room(sender->writer, &places) == SHMQ_EFAILED)
            return exit_code_for(SHMQ_EFAILED, sender->name);

    int error = stop_signal() != 0 ? EINTR : record_fill_blocking(input);
    if (stop_signal() != 0)
        return EXIT_SIGNAL + stop_signal();
    if (error == 0)
        return EXIT_SUCCESS;
    report("cannot read %s: %s; %" PRIu64 " %s sent", file != NULL ? file : "stdin",
           strerror(error), sender->sent, was_or_were(sender->sent));
    return EXIT_FAILURE;
}

static int send_file(struct sender *sender, struct record_reader *input)
{
    while (!input->at_end && input->end <= sender->max_size) {
        int status = await_input(sender, input);

        if (status != EXIT_SUCCESS)
            return status;
    }
    if (input->end <= sender->max_size)
        return send_items(sender, &(shmq_item){.data = input->buffer, .size = input->end}, 1);
    report("cannot send \"%s\" to \"%s\": it is over the max-size of %" PRIu64 " bytes", file,
           sender->name, sender->max_size);
    hint("a channel's largest message is set by shmq-create's --max-size");
    return EXIT_FAILURE;
}

static int refuse_truncated(const struct sender *sender)
{
    report("cannot send record %" PRIu64 " to \"%s\": the input ends inside it; %" PRIu64
           " %s sent before it",
           sender->sent + 1, sender->name, sender->sent, was_or_were(sender->sent));
    return EXIT_FAILURE;
}

/* Everything that one read brought is sent before the next, so no record waits for a later one. */
static int send_records(struct sender *sender, struct record_reader *input)
{
    static shmq_item items[BATCH_MAX];

    for (;;) {
        enum record_result result = RECORD_OK;
        struct record record;
        size_t count = 0;

        while (count < BATCH_MAX && (result = record_next(input, &record)) == RECORD_OK)
            items[count++] = (shmq_item){.data = record.data, .size = record.size};

        int status = send_items(sender, items, count);
        if (status == EXIT_SUCCESS && result == RECORD_MORE)
            status = await_input(sender, input);
        if (status != EXIT_SUCCESS || result == RECORD_END)
            return status;
        if (result == RECORD_TOO_BIG)
            return refuse_oversized(sender, input->format == FORMAT_LINE ? "line" : "record");
        if (result == RECORD_TRUNCATED)
            return refuse_truncated(sender);
    }
}

static int send_input(struct sender *sender, int fd)
{
    struct record_reader input = {.fd = fd, .format = chosen_format(), .limit = sender->max_size};
    int status = file != NULL ? send_file(sender, &input) : send_records(sender, &input);

    record_reader_free(&input);
    return status;
}

/* A writer that failed must not pass for one that finished: readers would take a part for all. */
static int finish(struct sender *sender, int status)
{
    if (sender->dropped > 0)
        report("\"%s\" was full, so %" PRIu64 " message%s %s dropped (%s)", sender->name,
               sender->dropped, plural(sender->dropped), was_or_were(sender->dropped),
               full_mode_name(shmq_writer_config(sender->writer)->full_mode));
    if (status == EXIT_SUCCESS && complete)
        status = exit_code_for(shmq_writer_complete(sender->writer, NULL), sender->name);
    if (status == EXIT_SUCCESS)
        shmq_writer_close(sender->writer);
    else
        shmq_writer_abandon(sender->writer);
    return status;
}

static int run_send(const struct operands *operands)
{
    struct sender sender = {.name = operands->values[0]};
    shmq_writer_options opening = {sizeof opening, .on_drop = count_drop, .context = &sender};
    char **messages = operands->values + 1;

    if (file != NULL && *messages != NULL)
        return usage_error("--file and MESSAGE arguments cannot be used together");

    int fd = file == NULL || strcmp(file, "-") == 0 ? STDIN_FILENO : open(file, O_RDONLY);
    if (fd < 0) {
        report("cannot read \"%s\": %s", file, strerror(errno));
        return EXIT_FAILURE;
    }
    opening.cancel = catch_stop_signals();

    int status = open_writer_with(sender.name, opening, &sender.writer);
    if (status != EXIT_SUCCESS)
        return status;
    sender.max_size = shmq_writer_config(sender.writer)->max_size;
    status = *messages != NULL ? send_arguments(&sender, messages) : send_input(&sender, fd);
    return finish(&sender, status);
}

static const struct verb_option options[] = {
    {"file", "FILE", "send the whole of FILE as one message; - is stdin", set_only_file,
     .target = &file},
    {"timeout", "TIME", "give up, with exit code 3, when a message has waited this long for room",
     set_time, .target = &timeout_ns},
    {"complete", NULL, "complete the channel afterwards, if everything was sent", set_flag,
     .target = &complete},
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
