/* What shmq-run and shmq-work say while a pipeline runs: failures, failed inputs and progress. */
#include "pipeline/narration.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"
#include "os/clock.h"
#include "pipeline/stages.h"

#define LOG_INTERVAL_NS (5 * NS_PER_S) /* between progress lines, off a terminal */

/* ---- Progress ---- */

static void clear_line(struct narration *narration)
{
    if (narration->line_is_shown)
        fputs("\r\033[K", stderr);
    narration->line_is_shown = false;
}

/* So that the tool's own words are not run into a job's. */
static void begin_line(struct narration *narration)
{
    clear_line(narration);
    if (narration->is_mid_line)
        fputc('\n', stderr);
    narration->is_mid_line = false;
}

static void format_progress(char *line, size_t size, const struct narration *narration,
                            const shmq_pipeline_report *counts)
{
    uint64_t worked = counts->done + counts->failed, finished = worked + counts->skipped;
    double per_s = (double)worked * NS_PER_S / (double)(clock_now_ns() - narration->began_ns + 1);
    char skipped[48] = "", left[48] = "";

    if (counts->skipped > 0)
        snprintf(skipped, sizeof skipped, ", %" PRIu64 " skipped", counts->skipped);
    if (counts->expected > finished && worked > 0)
        snprintf(left, sizeof left, ", %s left",
                 time_text((int64_t)((double)(counts->expected - finished) / per_s + 1) * NS_PER_S)
                     .text);
    snprintf(line, size, "%" PRIu64 " done, %" PRIu64 " failed%s, %" PRIu64 " in flight, %.*f/s%s",
             counts->done, counts->failed, skipped, counts->in_flight, per_s < 100, per_s, left);
}

static void show_progress(struct narration *narration, const shmq_pipeline_report *counts,
                          bool is_last)
{
    struct winsize window = {0};
    char line[256];

    format_progress(line, sizeof line, narration, counts);
    if (narration->on_terminal && !is_last) {
        if (narration->is_mid_line) /* it would be drawn over what a job printed */
            return;
        /* It fills the row, so that what jobs print starts on the next and is not run into it. */
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
        if (window.ws_col > 0)
            fprintf(stderr, "\r%-*.*s", window.ws_col, window.ws_col, line);
        else
            fprintf(stderr, "\r%.79s\033[K", line);
        narration->line_is_shown = true;
    } else if (is_last || clock_now_ns() - narration->shown_ns >= LOG_INTERVAL_NS) {
        begin_line(narration);
        report("%s", line);
        narration->shown_ns = clock_now_ns();
    }
}

static void on_progress(void *context, const shmq_pipeline_report *counts)
{
    struct narration *narration = context;

    if (!narration->told_of_stop && shmq_cancel_fired(narration->options->stop)) {
        begin_line(narration);
        report("stopping: finishing what was admitted, for up to %s; a second signal aborts",
               time_text(narration->options->grace_ns).text);
        narration->told_of_stop = true;
    }
    if (narration->shows_progress)
        show_progress(narration, counts, false);
}

/* Only where results and the progress line share a terminal. */
static int on_result(void *context, const void *data, size_t size)
{
    struct narration *narration = context;

    clear_line(narration);
    if (record_has_terminator(narration->results.format))
        narration->is_mid_line = narration->results.format != FORMAT_LINE;
    else if (size > 0)
        narration->is_mid_line = ((const char *)data)[size - 1] != '\n';
    return record_put(&narration->results, data, size) || record_flush(&narration->results);
}

static void on_stderr(void *context, const void *data, size_t size)
{
    struct narration *narration = context;

    clear_line(narration);
    if (record_put(&narration->errors, data, size) == 0)
        record_flush(&narration->errors);
    if (size > 0)
        narration->is_mid_line = ((const char *)data)[size - 1] != '\n';
}

/* ---- Failures ---- */

static const char *advice_for(const struct narration *narration, const shmq_failure *failure)
{
    shmq_stage_kind kind =
        failure->stage > 0 ? stages.stages[failure->stage - 1].kind : SHMQ_STAGE_WORKER;

    if (failure->code == SHMQ_ETOOBIG && narration->options->input_channel == NULL)
        return "--max-size raises the limit";
    if (failure->code == SHMQ_EINVAL && (kind == SHMQ_STAGE_EACH || kind == SHMQ_STAGE_PROGRAM))
        return "--each with --stdin-only passes a message on stdin alone, and -0 reads a list such "
               "as find -print0 makes";
    if (failure->code == SHMQ_EINVAL && kind == SHMQ_STAGE_FILTER)
        return "--format len32 carries any bytes";
    if (failure->exit_status == 0 && failure->stage > 0 && kind == SHMQ_STAGE_WORKER)
        return "a --worker opens $SHMQ_IN itself; for a command that reads stdin, use --filter";
    if (failure->exit_status == 1 && kind == SHMQ_STAGE_PIPE)
        return "if that status only means \"nothing found\", as for grep, add --ok-exit 0,1";
    return NULL;
}

static void on_failure(void *context, const shmq_failure *failure)
{
    struct narration *narration = context;
    const char *advice = advice_for(narration, failure);

    begin_line(narration);
    report("%s", failure->text);
    if (advice != NULL && advice != narration->last_hint)
        hint("%s", narration->last_hint = advice);
}

static void on_warning(void *context, const char *text)
{
    begin_line(context);
    report("%s", text);
}

static void warn_of_terminator(struct narration *narration, const void *data, size_t size)
{
    enum record_format format = narration->failed.writer.format;

    if (narration->failed.path == NULL || narration->told_of_terminator || size == 0 ||
        !record_has_terminator(format) || memchr(data, record_terminator(format), size) == NULL)
        return;
    narration->told_of_terminator = true;
    report("warning: a failed input holds a %s, so \"%s\" splits it, and it cannot be fed back; "
           "--format len32 carries any bytes",
           format == FORMAT_LINE ? "newline" : "NUL byte", narration->failed.path);
}

static int on_failed_input(void *context, const void *data, size_t size)
{
    struct narration *narration = context;

    begin_line(narration);
    if (isatty(narration->failed.writer.fd)) {
        char *safe = escaped(data, size);
        dprintf(narration->failed.writer.fd, "%s\n", safe);
        free(safe);
        return 0;
    }
    warn_of_terminator(narration, data, size);

    int error = failed_put(&narration->failed, data, size);
    narration->failed_is_short = error != 0;
    if (error != 0 && narration->failed.path != NULL)
        report("cannot write \"%s\": %s", narration->failed.path, strerror(error));
    return error;
}

/* ---- Beginning and ending ---- */

/* Print the results as the library would, which leaves a program's output as it is. */
static void take_results(struct narration *narration, shmq_pipeline_options *options)
{
    if (options->output_format == SHMQ_OUTPUT_DEFAULT &&
        stages.stages[stages.count - 1].kind == SHMQ_STAGE_PROGRAM)
        options->output_format = SHMQ_OUTPUT_RAW;
    narration->results.fd = STDOUT_FILENO;
    narration->results.format =
        options->output_format == SHMQ_OUTPUT_DEFAULT
            ? chosen_format()
            : (enum record_format)(options->output_format - SHMQ_OUTPUT_LINE);
    options->on_result = on_result;
}

static bool input_is_other_file(const char *path)
{
    struct stat file;

    return producers.count == 0 && fstat(STDIN_FILENO, &file) == 0 && S_ISREG(file.st_mode) &&
           !is_open_as(path, STDIN_FILENO);
}

void narration_attach(struct narration *narration, shmq_pipeline_options *options)
{
    narration->options = options;
    narration->on_terminal = isatty(STDERR_FILENO);
    narration->failed.writer =
        (struct record_writer){.fd = STDERR_FILENO, .format = chosen_format()};
    narration->failed.may_be_input =
        options->input_channel == NULL && !input_is_other_file(narration->failed.path);
    narration->errors = (struct record_writer){.fd = STDERR_FILENO, .format = FORMAT_RAW};
    options->context = narration;
    options->on_stderr = on_stderr;
    options->on_failure = on_failure;
    options->on_warning = on_warning;
    options->on_progress = on_progress;
    /* An existing channel keeps its failures, as dead letters. */
    if (narration->failed.path != NULL || options->input_channel == NULL)
        options->on_failed_input = on_failed_input;
    if (narration->shows_progress && narration->on_terminal && isatty(STDOUT_FILENO) &&
        options->output_channel == NULL)
        take_results(narration, options);
}

int narration_begin(struct narration *narration)
{
    const char *joblog = narration->options->joblog;

    narration->began_ns = narration->shown_ns = clock_now_ns();
    if (is_open_as(joblog, STDOUT_FILENO) || is_open_as(joblog, STDERR_FILENO))
        return usage_error("--joblog \"%s\" would be overwritten by the output", joblog);
    return failed_open(&narration->failed, joblog);
}

static void summarise_failed(const struct narration *narration, uint64_t count)
{
    const char *channel = narration->options->input_channel;

    if (narration->failed.path != NULL)
        report("%" PRIu64 " input%s failed: see \"%s\"", count, plural(count),
               narration->failed.path);
    else if (channel != NULL)
        report("%" PRIu64 " message%s failed: see \"shmq-stat %s --messages\"", count,
               plural(count), channel);
    else
        report("%" PRIu64 " input%s failed; --failed FILE saves such inputs", count, plural(count));
}

bool narration_end(struct narration *narration, int rc, const shmq_pipeline_report *outcome)
{
    bool ran = rc == SHMQ_OK || rc == SHMQ_EFAILED || rc == SHMQ_ECANCELED;
    uint64_t finished = outcome->done + outcome->failed + outcome->skipped;
    bool is_settled = rc == SHMQ_OK || (rc == SHMQ_EFAILED && outcome->failure == NULL);
    int error = failed_end(&narration->failed, is_settled);

    clear_line(narration);
    if (error != 0)
        report("cannot update \"%s\": %s", narration->failed.path, strerror(error));
    else if (!is_settled && narration->failed.state >= FAILED_MIXED)
        report("\"%s\" keeps its old contents too, since the run did not finish",
               narration->failed.path);
    if (ran && narration->shows_progress)
        show_progress(narration, outcome, true);
    if (outcome->failure != NULL)
        on_failure(narration, outcome->failure);
    if (ran && outcome->failed > 0 && !narration->failed_is_short &&
        !(narration->options->flags & SHMQ_PIPELINE_ABORT_ON_ERROR))
        summarise_failed(narration, outcome->failed);
    if (rc == SHMQ_ECANCELED && outcome->inputs > finished && !narration->options->input_channel)
        report("aborted with %" PRIu64 " admitted input%s unfinished", outcome->inputs - finished,
               plural(outcome->inputs - finished));
    record_writer_free(&narration->failed.writer);
    record_writer_free(&narration->results);
    record_writer_free(&narration->errors);
    return error == 0;
}
