/* Putting failures into words, and deciding what each does to the run. */
#include "supervisor/state/failure.h"

#include <bsd/string.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct sentence {
    char text[2 * REASON_BYTES];
};

PRINTF_AT(2) static void say(struct sentence *sentence, const char *format, ...)
{
    size_t used = strlen(sentence->text);
    va_list args;
    va_start(args, format);
    vsnprintf(sentence->text + used, sizeof sentence->text - used, format, args);
    va_end(args);
}

static void quote(struct sentence *sentence, struct span text)
{
    size_t size = text.size ? strnlen(text.data, MIN(text.size, QUOTED_BYTES)) : 0;
    say(sentence, "%.*s%s", (int)size, size ? text.data : "", size < text.size ? "..." : "");
}

/* "stage 2 (gzip), worker 1" */
static void name_stage(struct sentence *sentence, const struct stage *stage, uint32_t worker)
{
    const char *command = stage->plan.command;
    if (stage_is_producer(stage))
        say(sentence, "producer %td", stage - stage->run->stages + 1);
    else
        say(sentence, "stage %" PRIu32, stage->number);
    if (command) {
        say(sentence, " (");
        quote(sentence, (struct span){command, strlen(command)});
        say(sentence, ")");
    }
    if (worker && !stage_is_producer(stage))
        say(sentence, ", worker %" PRIu32, worker);
}

static void describe(struct sentence *sentence, const struct incident *incident)
{
    if (incident->stage) {
        name_stage(sentence, incident->stage, incident->outcome->worker);
        if (incident->count > 1)
            say(sentence, ", %zu messages from", incident->count);
        else if (incident->message_id)
            say(sentence, ",");
        if (incident->message_id) {
            say(sentence, " message %" PRIu64 " \"", incident->message_id);
            quote(sentence, incident->message);
            say(sentence, "\"");
        }
        say(sentence, ": ");
    }
    say(sentence, "%s", incident->outcome->reason);
    if (incident->attempts > 1)
        say(sentence, ", after %" PRIu32 " attempts", incident->attempts);
}

/* It points into both arguments. */
static shmq_failure show(const struct incident *incident, struct sentence *sentence)
{
    const struct outcome *outcome = incident->outcome;
    describe(sentence, incident);
    return (shmq_failure){.text = sentence->text,
                          .reason = outcome->reason,
                          .code = outcome->code,
                          .stage = incident->stage ? incident->stage->number : 0,
                          .worker = outcome->worker,
                          .exit_status = outcome->exit_status,
                          .signal = outcome->signal,
                          .message_id = incident->message_id,
                          .data = incident->message.data,
                          .size = incident->message.size};
}

/* What follows the first failure, or an abort, is taken for its consequence. */
void run_keep_failure(struct run *run, const struct incident *incident)
{
    struct kept_failure *kept = run->failure;
    if (run->report.failure || run_is_aborting(run))
        return;
    struct sentence sentence = {""};
    kept->shown = show(incident, &sentence);
    strlcpy(kept->text, sentence.text, sizeof kept->text);
    strlcpy(kept->reason, incident->outcome->reason, sizeof kept->reason);
    bytes_append(&kept->data, incident->message.data, incident->message.size);
    kept->shown.text = kept->text;
    kept->shown.reason = kept->reason;
    kept->shown.data = kept->data.data;
    kept->shown.size = kept->data.size;
    run->report.failure = &kept->shown;
    run->verdict = SHMQ_EFAILED;
}

struct outcome outcome_of(int code, const char *format, ...)
{
    struct outcome outcome = {.code = code, .exit_status = -1};
    va_list args;
    va_start(args, format);
    vsnprintf(outcome.reason, sizeof outcome.reason, format, args);
    va_end(args);
    return outcome;
}

void run_note_failure(struct run *run, const struct incident *incident)
{
    if (run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        run_abort_for(run, incident);
    } else if (run->options.on_failure) {
        struct sentence sentence = {""};
        shmq_failure failure = show(incident, &sentence);
        run->options.on_failure(run->options.context, &failure);
    }
}

void run_note_failed_input(struct run *run, struct span input)
{
    const shmq_pipeline_options *options = &run->options;
    run->report.failed++;
    if (!options->on_failed_input || run->cannot_save_inputs)
        return;
    int rc = options->on_failed_input(options->context, input.data, input.size);
    if (rc != 0) {
        run->cannot_save_inputs = true;
        struct outcome outcome = outcome_of(rc, "a failed input could not be saved");
        run_abort_for(run, &(struct incident){.outcome = &outcome});
    }
}

void run_fail(struct run *run, const struct incident *incident)
{
    run_keep_failure(run, incident);
    if (run_has(run, SHMQ_PIPELINE_ABORT_ON_ERROR))
        run_abort(run, SHMQ_EFAILED);
    else
        run_drain(run);
}

void run_abort_for(struct run *run, const struct incident *incident)
{
    run_keep_failure(run, incident);
    run_abort(run, SHMQ_EFAILED);
}

bool run_abort_for_call(struct run *run, int rc)
{
    struct outcome outcome = outcome_of(rc, "%s", shmq_last_error());
    run_abort_for(run, &(struct incident){.outcome = &outcome});
    return false;
}

bool run_abort_for_errno(struct run *run, const char *what)
{
    struct outcome outcome = outcome_of(SHMQ_ESYSTEM, "%s: %s", what, strerror(errno));
    run_abort_for(run, &(struct incident){.outcome = &outcome});
    return false;
}

bool run_abort_for_spool(struct run *run)
{
    return run_abort_for_errno(run, "cannot keep a job's output in a temporary file");
}

bool run_out_of_memory(struct run *run)
{
    errno = ENOMEM;
    return run_abort_for_errno(run, "cannot go on");
}

void stage_warn(const struct stage *stage, uint32_t slot, const char *format, ...)
{
    const shmq_pipeline_options *options = &stage->run->options;
    if (!options->on_warning)
        return;
    char what[REASON_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);

    struct sentence sentence = {""};
    name_stage(&sentence, stage, slot);
    say(&sentence, ": %s", what);
    options->on_warning(options->context, sentence.text);
}
