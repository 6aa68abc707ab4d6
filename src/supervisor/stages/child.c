/* A child: one of a stage's places for a process, and the states that it goes through. */
#include "supervisor/stages/child.h"

#include "supervisor/stages/capture.h"
#include "supervisor/stages/family.h"
#include "supervisor/system/proc.h"

#include <stdio.h>
#include <unistd.h>

#define LEAST_POLL_NS    NS_PER_MS
#define MOST_POLL_NS     (50 * NS_PER_MS)
#define LEAST_LINGER_NS  (100 * NS_PER_MS)
#define FIRST_BACKOFF_NS (10 * NS_PER_MS)
#define LAST_BACKOFF_NS  NS_PER_S

static void enter(struct child *child, enum child_state state, int64_t deadline_ns)
{
    child->state = state;
    child->deadline_ns = deadline_ns;
}

void child_close_pipes(struct child *child)
{
    fd_close(&child->to_fd);
    fd_close(&child->from_fd);
    fd_close(&child->errors_fd);
    fd_close(&child->stdin_fd);
}

static void note_outcome(struct child *child, const siginfo_t *info)
{
    const struct stage *stage = child->stage;
    struct outcome *outcome = &child->outcome;
    bool exited = info->si_code == CLD_EXITED;
    outcome->code = child->timed_out ? SHMQ_ETIMEDOUT : SHMQ_EFAILED;
    outcome->exit_status = exited ? info->si_status : -1;
    outcome->signal = exited ? 0 : info->si_status;
    outcome->worker = child_slot(child);

    char *reason = outcome->reason;
    if (child->timed_out) {
        snprintf(reason, REASON_BYTES, "timed out after %gs",
                 (double)stage->run->options.job_timeout_ns / NS_PER_S);
    } else if (child->terminal_signal) {
        outcome->signal = child->terminal_signal;
        snprintf(reason, REASON_BYTES, "it tried to use the terminal from the background");
    } else if (child->words && child->words->code != SHMQ_OK) {
        outcome->code = child->words->code;
        snprintf(reason, REASON_BYTES, "%.*s", REASON_BYTES - 1, child->words->reason);
    } else if (exited) {
        snprintf(reason, REASON_BYTES, "exit status %d", outcome->exit_status);
    } else {
        snprintf(reason, REASON_BYTES, "killed by signal %d (%s)", outcome->signal,
                 strsignal(outcome->signal));
    }
}

/* ---- The actions ---- */

/* Not up to the pipe's end, which a process that has escaped could put off for ever. */
static void read_rest(struct child *child, const int *fd, size_t (*read_once)(struct child *))
{
    size_t left = *fd >= 0 ? fd_unread(*fd) : 0;
    while (left > 0 && *fd >= 0) {
        size_t got = read_once(child);
        left = got > 0 ? left - MIN(got, left) : 0;
    }
}

/* Only once the whole family is gone does the stage hear of it, and so retry. */
static void conclude(struct child *child)
{
    struct run *run = child->stage->run;
    process_signal_group(&child->process, SIGKILL); /* in case /proc hides one of them */
    enter(child, CHILD_IDLE, NEVER);
    read_rest(child, &child->errors_fd, capture_stderr);
    if (!run_is_aborting(run)) {
        read_rest(child, &child->from_fd, child->stage->type->read);
        child->stage->type->ended(child);
    }
    child_close_pipes(child);
    run->next_start_ns = 0;
    run->moved = true;
}

/* No descriptor tells when a family has gone, so look again: soon at first, and then less often. */
static void look_again(struct child *child, enum child_state state)
{
    int64_t now_ns = child->stage->run->now_ns;
    enter(child, state,
          now_ns + MIN(MAX((now_ns - child->ended_ns) / 8, LEAST_POLL_NS), MOST_POLL_NS));
}

static void clear_family(struct child *child)
{
    if (!family_survivor(child)) {
        conclude(child);
        return;
    }
    family_signal(child, child->stage->run->now_ns >= child->kill_ns ? SIGKILL : SIGTERM);
    look_again(child, CHILD_CLEARING);
}

static void terminate(struct child *child)
{
    process_signal_group(&child->process, SIGTERM);
    process_signal_group(&child->process, SIGCONT);
    enter(child, CHILD_STOPPING, child->kill_ns);
}

static void terminate_helpers(struct child *child)
{
    terminate(child);
    enter(child, CHILD_CLEARING, 0);
}

/*
 * A command whose helpers keep outlasting the wait leaves them behind for good, so
 * each kill in a row makes the wait ten times shorter. After a stop, the job's results must still
 * be out before the abort.
 */
static int64_t linger_end_ns(const struct child *child)
{
    const struct run *run = child->stage->run;
    int64_t wait_ns = run->options.linger_ns;
    for (uint32_t i = 0; i < child->stage->helper_kills && wait_ns > LEAST_LINGER_NS; i++)
        wait_ns = MAX(wait_ns / 10, LEAST_LINGER_NS);
    return clock_after(child->ended_ns,
                       MIN(wait_ns, clock_span(child->ended_ns, run->abort_ns) / 2));
}

static void report_helper(const struct child *child, pid_t helper)
{
    const struct task *task = TAILQ_FIRST(&child->tasks);
    char whose[QUOTED_BYTES + sizeof "the job for \"\""] = "it";
    if (task && child->stage->type->runs_jobs) {
        struct span input = task_payload(task, 0);
        snprintf(whose, sizeof whose, "the job for \"%.*s\"", (int)MIN(input.size, QUOTED_BYTES),
                 input.data);
    }
    child_warn(child, "killing pid %d (%s), which %s left running %.1fs ago", helper,
               proc_state_of(helper).name, whose,
               (double)(child->stage->run->now_ns - child->ended_ns) / NS_PER_S);
}

static void await_helpers(struct child *child)
{
    struct run *run = child->stage->run;
    pid_t helper = family_survivor(child);
    if (!helper) {
        if (child->state == CHILD_LINGERING)
            child->stage->helper_kills = 0;
        conclude(child);
    } else if (helper < 0 || run->now_ns < linger_end_ns(child)) {
        look_again(child, CHILD_LINGERING);
    } else {
        report_helper(child, helper);
        child->stage->helper_kills++;
        child->kill_ns = run->now_ns + run_short_grace_ns(run);
        terminate_helpers(child);
    }
}

static void reap(struct child *child)
{
    siginfo_t info;
    process_reap(&child->process, &info);
    note_outcome(child, &info);
    child->ended_ns = child->stage->run->now_ns;
}

/* Helpers may finish, unless the job is to be run again. */
static void end_running(struct child *child)
{
    reap(child);
    if (child_succeeded(child) ||
        (stage_has(child->stage, SHMQ_STAGE_EXIT_IS_FINAL) && !child_was_killed(child))) {
        await_helpers(child);
    } else {
        child->kill_ns = 0;
        clear_family(child);
    }
}

/* The others in a family that is being stopped keep the rest of their grace. */
static void end_stopping(struct child *child)
{
    reap(child);
    clear_family(child);
}

static void kill_group(struct child *child)
{
    process_signal_group(&child->process, SIGKILL);
    kill(child->process.pid, SIGKILL); /* in case it has moved to another group */
    child->deadline_ns = NEVER;
}

/* A worker gets no SIGTERM: it would hand its message back unblamed, to hang on it for ever. */
static void time_out(struct child *child)
{
    const struct run *run = child->stage->run;
    child->timed_out = true;
    child->kill_ns = run->now_ns + run_short_grace_ns(run);
    if (child->stage->type->is_direct)
        kill_group(child);
    else
        terminate(child);
}

/* Nobody can bring it to the foreground, so it would stay stopped for ever. */
static void kill_if_stopped_by_terminal(struct child *child)
{
    int signal = process_terminal_signal(&child->process);
    if (signal) {
        child->terminal_signal = signal;
        kill_group(child);
    }
}

static void become_idle(struct child *child)
{
    enter(child, CHILD_IDLE, NEVER);
    child->stage->run->moved = true;
}

static void (*const actions[CHILD_STATES][CHILD_EVENTS])(struct child *) = {
    [CHILD_RUNNING][EVENT_EXITED] = end_running,
    [CHILD_RUNNING][EVENT_DEADLINE] = time_out,
    [CHILD_RUNNING][EVENT_TICK] = kill_if_stopped_by_terminal,
    [CHILD_RUNNING][EVENT_STOP] = terminate,
    [CHILD_STOPPING][EVENT_EXITED] = end_stopping,
    [CHILD_STOPPING][EVENT_DEADLINE] = kill_group,
    [CHILD_LINGERING][EVENT_DEADLINE] = await_helpers,
    [CHILD_LINGERING][EVENT_STOP] = terminate_helpers,
    [CHILD_CLEARING][EVENT_DEADLINE] = clear_family,
    [CHILD_BACKOFF][EVENT_DEADLINE] = become_idle,
    [CHILD_BACKOFF][EVENT_STOP] = become_idle,
};

void child_handle(struct child *child, enum child_event event)
{
    if (actions[child->state][event])
        actions[child->state][event](child);
}

/* ---- What stages do with their children ---- */

void child_init(struct child *child, struct stage *stage)
{
    *child = (struct child){.stage = stage,
                            .process = {.pidfd = -1, .tripwire = {-1, -1}},
                            .deadline_ns = NEVER,
                            .to_fd = -1,
                            .from_fd = -1,
                            .errors_fd = -1,
                            .stdin_fd = -1};
    TAILQ_INIT(&child->tasks);
}

void child_started(struct child *child)
{
    child->started_ns = child->stage->run->now_ns = clock_now_ns();
    child->stage->starved_ns = 0;
    child->starts++;
    child->kill_ns = NEVER;
    child->timed_out = false;
    child->terminal_signal = 0;
    enter(child, CHILD_RUNNING, NEVER);
}

void child_terminate(struct child *child, int64_t kill_ns)
{
    child->kill_ns = MIN(child->kill_ns, kill_ns);
    child_handle(child, EVENT_STOP);
}

void child_time_out(struct child *child)
{
    if (child->state == CHILD_RUNNING)
        child_handle(child, EVENT_DEADLINE);
}

void child_back_off(struct child *child)
{
    int64_t delay_ns = backoff_ns(FIRST_BACKOFF_NS, LAST_BACKOFF_NS, child->false_starts);
    enter(child, CHILD_BACKOFF, child->stage->run->now_ns + delay_ns);
}

void child_retire(struct child *child)
{
    enter(child, CHILD_RETIRED, NEVER);
}

bool child_succeeded(const struct child *child)
{
    int status = child->outcome.exit_status;
    return !child->timed_out && status >= 0 &&
           (child->stage->plan.ok_exit[status / 64] >> status % 64 & 1);
}

bool child_was_killed(const struct child *child)
{
    int status = child->outcome.exit_status;
    return child->timed_out || status < 0 || status == 128 + SIGKILL || status == 128 + SIGTERM;
}

bool child_not_found(const struct child *child)
{
    return child->outcome.exit_status == 126 || child->outcome.exit_status == 127;
}

void child_close(struct child *child)
{
    process_close(&child->process);
    child_close_pipes(child);
}
