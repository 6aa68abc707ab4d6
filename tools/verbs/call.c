/* shmq-call: sends one request, and prints its reply. */
#include <shmq/call.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/sender.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

static const char *file;
static uint64_t max_reply_size;
static int64_t timeout_ns = SHMQ_FOREVER;
static shmq_result result;

/* A failure stays in the result, for the sender would speak of how many were sent. */
static int call(void *client, shmq_item *request, size_t count, size_t *sent, int64_t wait_ns)
{
    shmq_call(client, request->data, request->size, &result, wait_ns);
    *sent = count;
    return SHMQ_OK;
}

static const struct sender_calls calls = {
    call, NULL, hint_and_exit_code,
    .max_size_hint = "a request may have 48 bytes less than the channel's --max-size"};

static int print_reply(void)
{
    struct record_writer output = {.fd = STDOUT_FILENO, .format = FORMAT_RAW};
    bool ends_line = result.size == 0 || ((const char *)result.data)[result.size - 1] == '\n';
    int error = result.size > 0 ? record_put(&output, result.data, result.size) : 0;

    if (error == 0 && !ends_line && isatty(output.fd))
        error = record_put(&output, "\n", 1);
    if (error == 0)
        error = record_flush(&output);
    record_writer_free(&output);
    return error == 0 ? EXIT_SUCCESS : exit_code_for_stdout(error);
}

static int report_failure(const char *name)
{
    bool is_about_the_call = result.id != 0;
    int status = exit_code_for(result.status, is_about_the_call ? NULL : name);

    if (result.status == SHMQ_ETOOBIG)
        hint("--max-reply raises the limit");
    else if (result.status == SHMQ_ETIMEDOUT)
        hint("\"shmq-stat %s\" shows its workers, and what they hold", name);
    return status;
}

static int run_call(const struct operands *operands)
{
    struct sender sender = {&calls, operands->values[0], operands->values + 1,
                            .file = file == NULL && operands->count == 1 ? "-" : file,
                            .timeout_ns = timeout_ns};
    shmq_client_options options = {sizeof options, .max_calls = 1,
                                   .max_reply_size = max_reply_size};
    shmq_client *client;
    int status = sender_open_input(&sender);

    if (status != EXIT_SUCCESS)
        return status;
    options.cancel = catch_stop_signals();
    options.lock_wait_ns = lock_wait_for(timeout_ns);
    status = open_client(sender.name, options, &client);
    if (status != EXIT_SUCCESS)
        return status;
    sender.writer = client;
    sender.max_size = shmq_client_max_size(client);
    status = sender_run(&sender);
    if (status == EXIT_SUCCESS)
        status = result.status == SHMQ_OK ? print_reply() : report_failure(sender.name);
    shmq_client_close(client);
    return status;
}

static const struct verb_option options[] = {
    {"file", "FILE", "the request is the whole of FILE", set_only_file, .target = &file},
    {"timeout", "TIME", "give up, with exit code 3, if no reply has come in this time", set_time,
     .target = &timeout_ns},
    {"max-reply", "SIZE", "the largest reply to take (the channel's max-size, but at most 16M)",
     set_size, &max_reply_size, .min = 1, .max = 1 << 30},
    {0},
};

const struct verb call_verb = {
    .name = "call",
    .summary = "send a request to a pool of workers, and print its reply",
    .usage = "NAME [MESSAGE]",
    .description =
        "Send MESSAGE, or else the whole of stdin, as a request to the channel NAME, and print the "
        "reply byte for byte. shmq-work answers a request with its job's output.\n"
        "A request that fails gives exit code 1, with the worker's reason. If a worker dies, "
        "another worker gets its request. A request whose caller has timed out or died is not "
        "started.",
    .example = "shmq-work shout --create --each 'tr a-z A-Z' &\n"
               "shmq-call shout hello --wait --timeout 5s\n"
               "shmq-complete shout",
    .groups = {{NULL, options}, OPENING_GROUPS},
    .min_operands = 1,
    .max_operands = 2,
    .run = run_call,
};
