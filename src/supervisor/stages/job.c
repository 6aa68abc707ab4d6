/* Stages that run one process for each task: each, pipe and program. */
#include "supervisor/stages/job.h"

#include "supervisor/flow/hand_back.h"
#include "supervisor/flow/requests.h"
#include "supervisor/flow/settle.h"
#include "supervisor/flow/stderr_writer.h"
#include "supervisor/stages/advice.h"
#include "supervisor/stages/batch.h"
#include "supervisor/stages/capture.h"
#include "supervisor/stages/exits.h"
#include "supervisor/stages/job_results.h"

#include <errno.h>
#include <stdlib.h>

#define NOT_FOUND_MAX      5
#define NOT_FOUND_DELAY_NS (100 * NS_PER_MS)

/* Between polls. Quick jobs then end before many more have begun, and few descriptors are open. */
#define STARTS_PER_PASS 8

/* ---- Starting ---- */

static void job_begin(struct stage *stage)
{
    char path[PATH_MAX];
    advise_on_command(stage);
    if (stage->plan.kind != SHMQ_STAGE_PROGRAM)
        return;
    stage->is_proven = true;
    stage->budget = command_budget_of(stage->plan.argv);
    if (!program_find(stage->plan.argv[0], path)) {
        struct outcome outcome = outcome_of(SHMQ_ESYSTEM, "cannot start: %s",
                                            errno == ENOENT   ? "command not found"
                                            : errno == EACCES ? "not executable"
                                                              : strerror(errno));
        run_abort_for(stage->run, &(struct incident){.stage = stage, .outcome = &outcome});
    } else if (!(stage->program = strdup(path))) {
        run_out_of_memory(stage->run);
    }
}

/* Freed with one call. */
static char **make_arguments(const struct task *task)
{
    static const char *const for_shell[] = {"sh", NULL};
    struct stage *stage = task->stage;
    struct span *records = calloc(task->count, sizeof *records);
    if (!records)
        return NULL;
    for (size_t i = 0; i < task->count; i++) {
        records[i] = task_payload(task, i);
        advise_on_argument(stage, task, i);
    }
    char **argv =
        command_line_make(stage->program ? stage->plan.argv : for_shell, records, task->count);
    free(records);
    return argv;
}

/* False is a failure that errno explains. */
static bool start_process(struct child *child, const struct task *task)
{
    if (!stage_takes_arguments(child->stage))
        return child_start_piped(child, task, NULL);
    char **argv = make_arguments(task);
    bool started = argv && child_start_piped(child, task, argv);
    free(argv);
    return started;
}

/* One argument has a limit of its own, so a batch is halved until the long one stands alone. */
static void refuse_long_argument(struct task *task)
{
    if (task->count == 1) {
        struct outcome outcome =
            outcome_of(SHMQ_EINVAL, "it cannot be an argument: it is too long");
        settle_refusal(task, &outcome);
        return;
    }
    struct task *rest = task_split(task, task->count / 2);
    settle_later(task, 0);
    if (rest)
        settle_later(rest, 0);
}

static void start_job(struct child *child, struct task *task)
{
    struct run *run = child->stage->run;
    bool takes_arguments = stage_takes_arguments(child->stage);
    if (!(task = settle_requests_apart(task)))
        return;
    if (takes_arguments &&
        !(task = settle_records_with(task, '\0', "it cannot be an argument: it has a NUL byte")))
        return;
    if (start_process(child, task)) {
        if (run->options.job_timeout_ns > 0)
            child->deadline_ns = clock_after(child->started_ns, run->options.job_timeout_ns);
        child->is_closing = true;
        child_give(child, task);
        task_annotate(task, "job", child->process.pid);
    } else if (errno == E2BIG && takes_arguments) {
        refuse_long_argument(task);
    } else {
        child_cannot_start(child);
        settle_later(task, 0);
    }
}

static void start_jobs(struct stage *stage)
{
    for (uint32_t i = 0, started = 0; i < stage->plan.workers && started < STARTS_PER_PASS; i++) {
        struct child *child = &stage->children[i];
        if (!child_may_start(child))
            continue;
        struct task *task = settle_take_retry(stage, true) ?: batch_next(stage);
        if (!task)
            return;
        start_job(child, task);
        stage->run->moved = true;
        started++;
    }
}

/* ---- Ending ---- */

static void accept_results(struct child *child, struct task *task)
{
    enum record_result result = job_results_check(task);
    if (result == RECORD_END) {
        settle_success(task);
    } else if (result == RECORD_MORE) {
        run_abort_for_spool(child->stage->run);
    } else {
        struct outcome outcome = child_bad_result(child, result);
        settle_bad_result(task, &outcome);
    }
}

static void note_failure(struct child *child, struct task *task)
{
    const struct stage *stage = child->stage;
    bool exited = !child_was_killed(child);
    capture_quote_stderr(child);
    if (exited && stage_has(stage, SHMQ_STAGE_KEEP_FAILED_OUTPUT))
        task->keeps_output = job_results_check(task) == RECORD_END;
    if (exited && (stage_has(stage, SHMQ_STAGE_EXIT_IS_FINAL) || task_is_request(task)))
        settle_refusal(task, &child->outcome);
    else
        settle_failure(task, &child->outcome, true);
}

static bool an_older_job_runs(const struct child *child)
{
    const struct stage *stage = child->stage;
    for (uint32_t i = 0; i < stage->plan.workers; i++)
        if (child_is_live(&stage->children[i]) && stage->children[i].started_ns < child->started_ns)
            return true;
    return false;
}

/* Until some job has shown that the command exists, "not found" is not the message's fault. */
static void doubt_command(struct child *child, struct task *task)
{
    struct stage *stage = child->stage;
    if (!an_older_job_runs(child) && ++stage->not_found >= NOT_FOUND_MAX)
        child_abort_for_start(child, stage->not_found);
    settle_later(task, NOT_FOUND_DELAY_NS);
}

static void job_ended(struct child *child)
{
    struct stage *stage = child->stage;
    advise_on_stdin(child, TAILQ_FIRST(&child->tasks));
    struct task *task = child_take(child);
    stderr_show_if_due(task);
    bool succeeded = child_succeeded(child);
    stage->is_proven |= succeeded || !child_not_found(child);

    if (!run_has(stage->run, SHMQ_PIPELINE_KEEP_ORDER) && !task_renew(task)) {
        child_warn(child, "its message was taken back, so its output is dropped");
        hand_back(task, HAND_BACK_RELEASE, 0, NULL);
        task_free(task);
    } else if (succeeded) {
        accept_results(child, task);
    } else if (!stage->is_proven && !run_has(stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR)) {
        doubt_command(child, task);
    } else {
        note_failure(child, task);
    }
}

const struct stage_type job_type = {.begin = job_begin,
                                    .pump = start_jobs,
                                    .read = capture_stdout,
                                    .ended = job_ended,
                                    .runs_jobs = true};
