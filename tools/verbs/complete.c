/* shmq-complete: ends a channel, normally, with an error or at once. */
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "common/signals.h"
#include "os/clock.h"
#include "verbs/verbs.h"

#define UTF8_BYTES_MAX 4

static const char *error;
static bool abort_now, wait_until_done;
static int64_t timeout_ns = SHMQ_FOREVER;

/* A long error is stored without its end, and without a character that the cut would split. */
static bool is_stored_form(const char *stored, const char *given)
{
    size_t length = strlen(stored);
    bool was_cut = strlen(given) > SHMQ_ERROR_MAX && length + UTF8_BYTES_MAX > SHMQ_ERROR_MAX;

    return (was_cut ? strncmp(stored, given, length) : strcmp(stored, given)) == 0;
}

void report_if_error_lost(const char *name, const char *stored, const char *given)
{
    if (given != NULL && !is_stored_form(stored, given))
        report("\"%s\" was already completed, so its readers will not get this error", name);
}

static void check_stored_error(const char *name)
{
    shmq_status *status;

    if (error == NULL || shmq_stat(name, 0, &status) != SHMQ_OK)
        return;
    report_if_error_lost(name, status->error, error);
    shmq_status_free(status);
}

static int wait_for_end(const char *name, shmq_cancel *cancel, int64_t began_ns)
{
    int rc = shmq_wait(name, cancel, time_left_ns(timeout_ns, began_ns));

    if (rc == SHMQ_EFAILED && error != NULL)
        return EXIT_SUCCESS;

    int status = exit_code_for(rc, name);
    if (rc == SHMQ_ETIMEDOUT)
        hint("\"shmq-stat %s\" shows what is left, and who holds it", name);
    return status;
}

static int run_complete(const struct operands *operands)
{
    const char *name = operands->values[0];

    if (option_given("timeout") && !wait_until_done)
        return usage_error("--timeout limits --wait, which was not given");
    if (refuse_together((const char *[]){"abort", "wait", NULL}) != EXIT_SUCCESS)
        return EXIT_USAGE;

    shmq_cancel *cancel = catch_stop_signals();
    int64_t began_ns = clock_now_ns();
    int rc = abort_now         ? shmq_abort(name, error != NULL ? error : "no reason given")
             : wait_until_done ? shmq_complete_within(name, error, cancel, timeout_ns)
                               : shmq_complete(name, error);
    if (rc != SHMQ_OK)
        return exit_code_for(rc, name);
    check_stored_error(name);
    return wait_until_done ? wait_for_end(name, cancel, began_ns) : EXIT_SUCCESS;
}

static const struct verb_option options[] = {
    {"error", "TEXT", "readers get this error in place of the normal end", set_text,
     .target = &error},
    {"abort", NULL, "stop every reader and writer now; what is left stays for shmq-drain", set_flag,
     .target = &abort_now},
    {"wait", NULL, "then wait until nothing is queued or leased", set_flag,
     .target = &wait_until_done},
    {"timeout", "TIME", "give up --wait after this long, with exit code 3", set_time,
     .target = &timeout_ns},
    {0},
};

const struct verb complete_verb = {
    .name = "complete",
    .summary = "say that no more messages will come",
    .usage = "NAME",
    .description = "Admit no more messages. Readers get all that was admitted, and then the end. "
                   "The first completion wins, but --abort also stops a completed channel.",
    .example = "shmq-complete jobs --wait\n"
               "shmq-complete jobs --abort --error 'the input is corrupt'",
    .groups = {{NULL, options}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_complete,
};
