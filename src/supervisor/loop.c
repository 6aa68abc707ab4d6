/* The supervisor's one loop: move what can be moved, wait, and turn what happened into events. */
#include "supervisor/loop.h"

#include "supervisor/flow/feeder.h"
#include "supervisor/flow/hand_back.h"
#include "supervisor/flow/intake.h"
#include "supervisor/flow/requests.h"
#include "supervisor/flow/result_writer.h"
#include "supervisor/flow/sender.h"
#include "supervisor/stages/capture.h"
#include "supervisor/stages/child.h"
#include "supervisor/stages/family.h"
#include "supervisor/wiring.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK_NS     (50 * NS_PER_MS)
#define PROGRESS_NS (200 * NS_PER_MS)

/* Each child that is not at rest has these places in the poll set. The run's own descriptors follow
 * the children's. */
enum {
    POLL_STDOUT,
    POLL_STDERR,
    POLL_STDIN,
    POLL_EXIT,
    POLLS_PER_CHILD
};

struct loop {
    struct run *run;
    struct pollfd *polls;
    size_t poll_count;
    struct child **polled; /* in the order of their places */
    size_t polled_count;
    int64_t tick_ns, progress_ns;
};

/* ---- Moving ---- */

/* It runs after every poll, so at least once a tick. */
static void heed_tokens(struct run *run)
{
    const shmq_pipeline_options *options = &run->options;
    if (shmq_cancel_fired(options->stop) && run->abort_ns == NEVER) {
        run->abort_ns = MIN(clock_after(run->now_ns, options->grace_ns), NEVER - 1);
        run->verdict = run->verdict ?: SHMQ_ECANCELED;
        run_drain(run);
    }
    if (shmq_cancel_fired(options->cancel) || run->now_ns >= run->abort_ns)
        run_abort(run, SHMQ_ECANCELED);
}

static void pump_fed_stage(struct stage *stage)
{
    if (stage->phase < STAGE_FINISHING)
        stage->phase = STAGE_TAKING;
    hand_back_owed(stage);
    requests_pump(stage);
    intake_keep_leases(stage);
    /* A reader that has just been woken takes the idle core, and the next job is then put on a busy
     * one. Another's channel, though, should get its ack before it is asked for more. */
    bool starts_first = stage->type->runs_jobs && stage->in->is_own;
    if (!starts_first)
        result_writer_pump(stage);
    stage->type->pump(stage);
    if (starts_first)
        result_writer_pump(stage);
    if (stage->phase == STAGE_FINISHING && !stage->gathering && stage->backlog_count == 0 &&
        stage->owed.size == 0 && !child_any_live(stage->children, stage->plan.workers))
        stage->phase = STAGE_FINISHED;
}

/* One pass, from the input to the output. Returns true once every stage has finished. */
static bool pump(struct run *run)
{
    bool all_finished = true;
    if (!run_admits(run))
        wire_complete(run, run->first->in);
    feeder_pump(run);
    for (size_t i = 0; i < run->stage_count && !run_is_aborting(run); i++) {
        struct stage *stage = &run->stages[i];
        /* Also while it is too busy to receive. */
        if (run->is_tick && stage->in && wire_heed_end(run, stage->in) == OBSERVED_ABORTED)
            return false;
        if (stage->phase != STAGE_FINISHED)
            (stage->type->is_direct ? stage->type->pump : pump_fed_stage)(stage);
        all_finished = all_finished && stage->phase == STAGE_FINISHED;
        /* Producers share a channel, which ends with the last of them. */
        bool ends_wire = stage < run->first ? all_finished && stage + 1 == run->first
                                            : stage->phase == STAGE_FINISHED && stage->out;
        if (ends_wire)
            wire_complete(run, stage->out);
    }
    return all_finished;
}

static void flush_joblog(struct run *run)
{
    if (!joblog_flush(&run->joblog))
        run_abort_for_errno(run, "cannot write the job log");
}

static void show_progress(struct loop *loop)
{
    struct run *run = loop->run;
    if (!run->options.on_progress || run->now_ns < loop->progress_ns)
        return;
    loop->progress_ns = run->now_ns + PROGRESS_NS;
    wiring_count_inputs(run);
    shmq_pipeline_report report = run->report;
    report.in_flight =
        report.inputs - MIN(report.done + report.failed + report.skipped, report.inputs);
    run->options.on_progress(run->options.context, &report);
}

/* ---- Waiting ---- */

static void await(struct loop *loop, bool wanted, int fd, short events)
{
    loop->polls[loop->poll_count++] = (struct pollfd){.fd = wanted ? fd : -1, .events = events};
}

static void await_children(struct loop *loop)
{
    struct run *run = loop->run;
    loop->poll_count = loop->polled_count = 0;
    for (size_t i = 0; i < run->child_count; i++) {
        struct child *child = &run->children[i];
        if (child->state == CHILD_IDLE || child->state == CHILD_RETIRED)
            continue;
        loop->polled[loop->polled_count++] = child;
        bool (*listens)(struct child *) = child->stage->type->listens;
        await(loop, child->from_fd >= 0 && (!listens || listens(child)), child->from_fd, POLLIN);
        await(loop, true, child->errors_fd, POLLIN);
        await(loop, child->is_full && !run_is_aborting(run), child->to_fd, POLLOUT);
        await(loop, true, child->process.pidfd, POLLIN);
        run_wake_at(run, child->deadline_ns);
    }
}

static void await_room(struct loop *loop, const struct sender *sender)
{
    if (sender && sender->wire->phase == WIRE_OPEN)
        await(loop, sender->wire->is_congested, sender->fd, POLLIN);
}

static struct stage *last_stage(const struct run *run)
{
    return &run->stages[run->stage_count - 1];
}

/* The input comes first, where dispatch() looks for it. */
static void await_data(struct loop *loop)
{
    const struct run *run = loop->run;
    await(loop, run->feeder.wants_input && !run_is_aborting(run), run->options.input_fd, POLLIN);
    await(loop, last_stage(run)->is_blocked, run->output.fd, POLLOUT);
    if (run_is_aborting(run))
        return;
    await_room(loop, run->feeder.sender);
    for (const struct stage *stage = run->first; stage <= last_stage(run); stage++) {
        await(loop, stage->phase == STAGE_DRY, stage->reader_fd, POLLIN);
        await_room(loop, stage->sender);
    }
}

/* So that a process that is cleaning up does not block on its stdout. */
static void discard_output(struct child *child)
{
    char unwanted[16 << 10];
    if (read(child->from_fd, unwanted, sizeof unwanted) == 0)
        fd_close(&child->from_fd);
}

static void dispatch_child(struct child *child, const struct pollfd *polls)
{
    const struct run *run = child->stage->run;
    if (polls[POLL_STDIN].revents) {
        child->is_full = false;
        child_write(child);
    }
    if (polls[POLL_STDOUT].revents && run_is_aborting(run))
        discard_output(child);
    else if (polls[POLL_STDOUT].revents)
        child->stage->type->read(child);
    if (polls[POLL_STDERR].revents)
        capture_stderr(child);
    if (polls[POLL_EXIT].revents)
        child_handle(child, EVENT_EXITED);
    else if (run->now_ns >= child->deadline_ns)
        child_handle(child, EVENT_DEADLINE);
    else if (run->is_tick)
        child_handle(child, EVENT_TICK);
}

static void wait_and_dispatch(struct loop *loop)
{
    struct run *run = loop->run;
    await_children(loop);
    await_data(loop);
    int64_t wake_ns = run->moved ? 0 : MIN(run->wake_ns, loop->tick_ns);
    struct timespec timeout = clock_timespec(clock_span(run->now_ns, wake_ns));
    if (ppoll(loop->polls, loop->poll_count, &timeout, NULL) < 0 && errno != EINTR)
        run_abort_for_errno(run, "cannot wait for events");

    run->now_ns = clock_now_ns();
    run->is_tick = run->now_ns >= loop->tick_ns;
    if (run->is_tick)
        loop->tick_ns = run->now_ns + TICK_NS;
    /* First, since a signal to the supervisor may be why a child ended too. */
    heed_tokens(run);
    run->feeder.is_readable |= loop->polls[loop->polled_count * POLLS_PER_CHILD].revents != 0;
    run->orphans.is_current = false;
    for (size_t i = 0; i < loop->polled_count; i++)
        dispatch_child(loop->polled[i], &loop->polls[i * POLLS_PER_CHILD]);
    if (run->is_tick)
        family_reap_orphans(run);
    run->moved = false;
    run->wake_ns = NEVER;
}

/* ---- Aborting ---- */

/* Results that are partly written get a moment more, so that the output ends between two jobs. */
static bool finish_writing(struct run *run, int64_t until_ns)
{
    struct stage *last = last_stage(run);
    if (run->output.fd < 0 || run->now_ns >= until_ns)
        last->is_blocked = false;
    result_writer_pump(last);
    return last->is_blocked;
}

static void abort_run(struct loop *loop)
{
    struct run *run = loop->run;
    int64_t soon_ns = run->now_ns + run_short_grace_ns(run);
    int64_t kill_ns =
        MAX(MIN(run->abort_ns, clock_after(run->now_ns, run->options.grace_ns)), soon_ns);
    for (size_t i = 0; i < run->child_count; i++)
        child_terminate(&run->children[i], kill_ns);
    for (size_t i = 0; i < run->wire_count; i++)
        wire_abort(run, &run->wires[i]);
    while (finish_writing(run, soon_ns) || child_any_live(run->children, run->child_count))
        wait_and_dispatch(loop);
}

static void supervise(struct loop *loop)
{
    struct run *run = loop->run;
    run->now_ns = clock_now_ns();
    run->abort_ns = run->wake_ns = NEVER;
    loop->progress_ns = run->now_ns + PROGRESS_NS;
    for (size_t i = 0; i < run->stage_count; i++)
        if (run->stages[i].type->begin)
            run->stages[i].type->begin(&run->stages[i]);
    while (!run_is_aborting(run) && !pump(run) && !run_is_aborting(run)) {
        flush_joblog(run);
        show_progress(loop);
        wait_and_dispatch(loop);
    }
    if (run_is_aborting(run))
        abort_run(loop);
    flush_joblog(run);
}

void run_loop(struct run *run)
{
    size_t polls = run->child_count * POLLS_PER_CHILD + 2 * run->stage_count + 3;
    struct loop loop = {.run = run,
                        .polls = calloc(polls, sizeof *loop.polls),
                        .polled = calloc(run->child_count, sizeof(struct child *))};
    family_begin(run);
    if (loop.polls && loop.polled)
        supervise(&loop);
    else
        run_out_of_memory(run);
    family_end(run);
    free(loop.polled);
    free(loop.polls);
}
