/* shmq-stream send: sends arguments, a file or stdin's records to a stream. */
#include <stdlib.h>

#include "common/messages.h"
#include "common/sender.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/stream/stream.h"

static int send_batch(void *writer, shmq_item *items, size_t count, size_t *sent, int64_t wait_ns)
{
    return shmq_stream_send_batch(writer, items, count, sent, wait_ns);
}

static bool is_aborted(void *writer)
{
    return shmq_stream_flush(writer, SHMQ_NOWAIT) == SHMQ_EFAILED;
}

static const struct sender_calls calls = {
    send_batch, is_aborted, hint_and_exit_code_for_stream,
    .max_size_hint = "a stream's largest message is set by --max-size when it is created"};

int stream_send(char **operands)
{
    struct sender sender = {&calls, operands[0], operands + 1, .file = request.file,
                            .timeout_ns = request.timeout_ns};
    shmq_stream_writer_options opening = {sizeof opening, .spin = (uint32_t)spin_choice,
                                          .create = request.create ? &request.config : NULL,
                                          .wait_ns = request.wait_ns};
    shmq_stream_writer *writer;
    int status = refuse_settings_without_create();

    if (status == EXIT_SUCCESS)
        status = sender_open_input(&sender);
    if (status != EXIT_SUCCESS)
        return status;
    opening.cancel = catch_stop_signals();

    int rc = shmq_stream_writer_open(sender.name, &opening, &writer);
    if (rc != SHMQ_OK)
        return exit_code_for_stream(rc, sender.name);
    sender.writer = writer;
    sender.max_size = shmq_stream_writer_config(writer)->max_size;
    status = sender_run(&sender);
    if (status == EXIT_SUCCESS && request.complete)
        status = exit_code_for_stream(shmq_stream_writer_complete(writer, NULL), sender.name);
    shmq_stream_writer_close(writer);
    return status;
}
