/* A child: one of a stage's places for a process, and the states that it goes through. */
#include "supervisor/stages/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define CLEARING_POLL_NS (2 * NS_PER_MS)
#define FIRST_BACKOFF_NS (10 * NS_PER_MS)
#define LAST_BACKOFF_NS  NS_PER_S

static void enter(struct child *child, enum child_state state, int64_t deadline_ns)
{
    child->state = state;
    child->deadline_ns = deadline_ns;
}

static void close_pipes(struct child *child)
{
    fd_close(&child->to_fd);
    fd_close(&child->from_fd);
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

/* Only once the whole group is gone does the stage hear of it, and so retry. */
static void await_group(struct child *child)
{
    struct run *run = child->stage->run;
    if (process_group_lives(&child->process)) {
        if (run->now_ns >= child->kill_ns)
            process_signal_group(&child->process, SIGKILL);
        enter(child, CHILD_CLEARING, run->now_ns + CLEARING_POLL_NS);
        return;
    }
    enter(child, CHILD_IDLE, NEVER);
    if (!run_is_aborting(run))
        child->stage->type->ended(child);
    close_pipes(child);
    run->moved = true;
}

/* The others in a group that is being stopped keep the rest of their grace. */
static void reap(struct child *child)
{
    siginfo_t info;
    process_reap(&child->process, &info);
    note_outcome(child, &info);
    await_group(child);
}

/* The leader is still a zombie, so the group's id cannot have been reused. */
static void sweep_and_reap(struct child *child)
{
    process_signal_group(&child->process, SIGKILL);
    child->kill_ns = 0;
    reap(child);
}

static void terminate(struct child *child)
{
    process_signal_group(&child->process, SIGTERM);
    process_signal_group(&child->process, SIGCONT);
    enter(child, CHILD_STOPPING, child->kill_ns);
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
    [CHILD_RUNNING][EVENT_EXITED] = sweep_and_reap,
    [CHILD_RUNNING][EVENT_DEADLINE] = time_out,
    [CHILD_RUNNING][EVENT_TICK] = kill_if_stopped_by_terminal,
    [CHILD_RUNNING][EVENT_STOP] = terminate,
    [CHILD_STOPPING][EVENT_EXITED] = reap,
    [CHILD_STOPPING][EVENT_DEADLINE] = kill_group,
    [CHILD_CLEARING][EVENT_DEADLINE] = await_group,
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
                            .stdin_fd = -1};
    TAILQ_INIT(&child->tasks);
}

void child_started(struct child *child)
{
    child->started_ns = child->stage->run->now_ns = clock_now_ns();
    child->kill_ns = NEVER;
    child->timed_out = false;
    child->terminal_signal = 0;
    enter(child, CHILD_RUNNING, NEVER);
}

bool child_start_piped(struct child *child, const char *argument)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1};
    bool started = pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 &&
                   fcntl(in[1], F_SETFL, O_NONBLOCK) == 0 &&
                   fcntl(out[0], F_SETFL, O_NONBLOCK) == 0;
    struct command command = {child->stage->plan.command, argument, environ, in[0], out[1]};
    started = started && spawn_command(&child->stage->run->spawner, &command, &child->process);
    fd_close(&out[1]);
    child->stdin_fd = in[0];
    child->to_fd = in[1];
    child->from_fd = out[0];
    child->unwritten = 0;
    child->is_full = child->is_closing = false;
    if (started)
        child_started(child);
    else
        close_pipes(child);
    return started;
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

void child_give(struct child *child, struct task *task)
{
    TAILQ_INSERT_TAIL(&child->tasks, task, link);
    child->unwritten = task->input.size;
    child_write(child);
}

void child_write(struct child *child)
{
    if (child->unwritten > 0 && !child->is_full) {
        const struct bytes *input = &TAILQ_LAST(&child->tasks, task_queue)->input;
        ssize_t written =
            write(child->to_fd, input->data + input->size - child->unwritten, child->unwritten);
        if (written > 0)
            child->unwritten -= written;
        else if (errno != EAGAIN)
            run_abort_for_errno(child->stage->run, "cannot write to a command");
        child->is_full = child->unwritten > 0;
    }
    if (child->unwritten == 0 && child->is_closing)
        fd_close(&child->to_fd);
}

struct task *child_take(struct child *child)
{
    struct task *task = TAILQ_FIRST(&child->tasks);
    if (task)
        TAILQ_REMOVE(&child->tasks, task, link);
    if (TAILQ_EMPTY(&child->tasks))
        child->unwritten = 0;
    return task;
}

/* Not up to the pipe's end, which a process that left the group could put off for ever. */
void child_read_rest(struct child *child)
{
    size_t left = child->from_fd >= 0 ? fd_unread(child->from_fd) : 0;
    while (left > 0 && child->from_fd >= 0) {
        size_t got = child->stage->type->read(child);
        left = got > 0 ? left - MIN(got, left) : 0;
    }
}

bool child_succeeded(const struct child *child)
{
    int status = child->outcome.exit_status;
    return !child->timed_out && status >= 0 &&
           (child->stage->plan.ok_exit[status / 64] >> status % 64 & 1);
}

bool child_not_found(const struct child *child)
{
    return child->outcome.exit_status == 126 || child->outcome.exit_status == 127;
}

void child_close(struct child *child)
{
    process_close(&child->process);
    close_pipes(child);
}
