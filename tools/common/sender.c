/* Sends arguments, a file or stdin's records, and says how far it got if it fails. */
#include "common/sender.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/signals.h"

enum {
    BATCH_MAX = 256,
    IDLE_CHECK_MS = 200
};

/* --timeout is for each message, where a batch has one for all: so only single sends wait. */
static int send_some(const struct sender *sender, shmq_item *items, size_t count, size_t *sent)
{
    if (sender->timeout_ns == SHMQ_FOREVER)
        return sender->calls->send_batch(sender->writer, items, count, sent, SHMQ_FOREVER);

    int rc = sender->calls->send_batch(sender->writer, items, 1, sent, sender->timeout_ns);
    if (rc != SHMQ_OK || count == 1)
        return rc;
    rc = sender->calls->send_batch(sender->writer, items + 1, count - 1, sent, SHMQ_NOWAIT);
    ++*sent;
    return rc == SHMQ_ETIMEDOUT ? SHMQ_OK : rc;
}

static int send_items(struct sender *sender, shmq_item *items, size_t count)
{
    size_t skipped = MIN(count, sender->skip - sender->skipped);
    int rc = SHMQ_OK;

    sender->skipped += skipped;
    for (size_t done = skipped, sent = 0; done < count && rc == SHMQ_OK; done += sent) {
        rc = send_some(sender, items + done, count - done, &sent);
        sender->sent += sent;
    }
    if (rc == SHMQ_OK)
        return EXIT_SUCCESS;
    report("%s; %" PRIu64 " %s sent before that",
           rc == SHMQ_ECANCELED ? "stopped by a signal" : shmq_last_error(), sender->sent,
           was_or_were(sender->sent));
    return sender->calls->hint_and_exit_code(rc, sender->name);
}

/* what is "line", "argument" and so on. */
static int refuse_oversized(const struct sender *sender, const char *what)
{
    if (sender->file != NULL)
        report("cannot send \"%s\" to \"%s\": it is over the max-size of %" PRIu64 " bytes",
               sender->file, sender->name, sender->max_size);
    else
        report("cannot send %s %" PRIu64 " to \"%s\": it is over the max-size of %" PRIu64
               " bytes; %" PRIu64 " %s sent before it",
               what, sender->skipped + sender->sent + 1, sender->name, sender->max_size,
               sender->sent, was_or_were(sender->sent));
    hint("%s", sender->calls->max_size_hint);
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

/* Read more input, but do not sit on a silent one after an abort. */
static int await_input(struct sender *sender, struct record_reader *input)
{
    struct pollfd ready = {.fd = input->fd, .events = POLLIN};

    while (stop_signal() == 0 && poll(&ready, 1, IDLE_CHECK_MS) == 0)
        if (sender->calls->is_aborted != NULL && sender->calls->is_aborted(sender->writer))
            return exit_code_for(SHMQ_EFAILED, NULL);

    int error = stop_signal() != 0 ? EINTR : record_fill_blocking(input);
    if (stop_signal() != 0)
        return EXIT_SIGNAL + stop_signal();
    if (error == 0)
        return EXIT_SUCCESS;
    report("cannot read %s: %s; %" PRIu64 " %s sent", sender->file != NULL ? sender->file : "stdin",
           strerror(error), sender->sent, was_or_were(sender->sent));
    return EXIT_FAILURE;
}

static int refuse_truncated(const struct sender *sender)
{
    report("cannot send record %" PRIu64 " to \"%s\": the input ends inside it; %" PRIu64
           " %s sent before it",
           sender->skipped + sender->sent + 1, sender->name, sender->sent,
           was_or_were(sender->sent));
    return EXIT_FAILURE;
}

/* Everything that one read brought is sent before the next, so no record waits for a later one. */
static int send_records(struct sender *sender, struct record_reader *input)
{
    static shmq_item items[BATCH_MAX];

    for (;;) {
        enum record_result result = RECORD_OK;
        struct span record;
        size_t count = 0;

        while (count < BATCH_MAX && (result = record_next(input, &record)) == RECORD_OK)
            items[count++] = (shmq_item){.data = record.data, .size = record.size};

        int status = send_items(sender, items, count);
        if (status == EXIT_SUCCESS && result == RECORD_MORE && sender->calls->limit_record != NULL)
            status = sender->calls->limit_record(sender->writer, input);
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

int sender_open_input(struct sender *sender)
{
    const char *file = sender->file;

    if (file != NULL && *sender->messages != NULL)
        return usage_error("--file and MESSAGE arguments cannot be used together");
    sender->fd = file == NULL || strcmp(file, "-") == 0 ? STDIN_FILENO : open(file, O_RDONLY);
    if (sender->fd >= 0)
        return EXIT_SUCCESS;
    report("cannot read \"%s\": %s", file, strerror(errno));
    return EXIT_FAILURE;
}

int sender_run(struct sender *sender)
{
    if (*sender->messages != NULL)
        return send_arguments(sender, sender->messages);

    struct record_reader input = {sender->fd, sender->file != NULL ? FORMAT_RAW : chosen_format(),
                                  .limit = sender->max_size};
    int status = send_records(sender, &input);

    if (status == EXIT_SUCCESS && sender->file != NULL && input.count == 0)
        status = send_items(sender, &(shmq_item){.data = ""}, 1); /* an empty file is a message */
    record_reader_free(&input);
    return status;
}
