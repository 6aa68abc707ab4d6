/* Choosing the points, running a trial for each, and bringing the victim to it. */
#include "crash/engine/sweep.h"

#include "crash/engine/survey.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    VICTIMS_MAX = 2,
    SWEEP_TRIES = 3, /* a path may change now and then: when pids get another digit, say */
    EXIT_STRAYED = 75,
    EXIT_SKIPPED = 77,
    TRIAL_SECONDS = 100,
};

/* Where one victim of the trial is to be struck. */
struct aim {
    int signal; /* 0 until a trial has made the survey */
    size_t point;
    struct survey survey;
};

struct counts {
    size_t sweeps, instructions, kills, stops;
};

struct sweep {
    child_body *trial;
    const void *argument;
    struct aim *aims; /* by victim; shared with the trials */
    bool every_instruction;
    struct counts counts;
};

struct way way;

static struct counts program_counts;
static bool was_forbidden;

/* In a trial and its victims. */
static struct aim *next_aim, *end_of_aims;
static struct tracee victim;
static bool armed;

/* ---- The victim ---- */

/* These two are places for breakpoints. */
__attribute__((noinline)) static void stepping_starts_here(void)
{
    __asm__ volatile("nop");
}

__attribute__((noinline)) void stepping_end(void)
{
    simtime_during_next_sleep(NULL);
}

static void give_cue(void)
{
    kill(getpid(), CUE_SIGNAL);
}

void victim_arm(void)
{
    armed = true;
}

bool stepping_begin(void)
{
    if (!armed)
        return false;
    armed = false;
    simtime_during_next_sleep(give_cue);
    stepping_starts_here();
    return true;
}

/* ---- The trial ---- */

struct call {
    child_body *body;
    const void *argument;
};

static int status_of_child(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void await_death(pid_t child)
{
    int status = status_of_child(child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void call_traced(const void *argument)
{
    const struct call *call = argument;
    tracee_submit();
    call->body(call->argument);
}

static void call_and_die(const void *argument)
{
    const struct call *call = argument;
    call->body(call->argument);
    raise(SIGKILL);
}

void crash_after(child_body *body, const void *argument)
{
    await_death(child_start(call_and_die, &(struct call){body, argument}));
}

pid_t victim_start(child_body *body, const void *argument)
{
    victim = (struct tracee){.pid = child_start(call_traced, &(struct call){body, argument})};
    tracee_adopt(&victim);
    if (!tracee_run_to(&victim, (uintptr_t)stepping_starts_here, 1))
        fail_msg("the victim ended with no armed STEPPED()");
    return victim.pid;
}

void victim_on_sleep(void (*cue)(void))
{
    victim.cue = cue;
}

static bool run_to_point(const struct aim *aim)
{
    const struct instruction *all = aim->survey.instructions;
    struct place place = all[aim->point].place;
    unsigned nth = 0;
    for (size_t i = 0; i <= aim->point; i++)
        nth += all[i].place.pc == place.pc;
    return tracee_run_to(&victim, place.pc, nth) && tracee_place(&victim).sp == place.sp;
}

static _Noreturn void abandon_trial(int code)
{
    if (waitpid(victim.pid, NULL, WNOHANG) == 0) { /* else it strayed to its end */
        kill(victim.pid, SIGKILL);
        await_death(victim.pid);
    }
    _exit(code);
}

bool victim_strike(int signal)
{
    assert_true(next_aim < end_of_aims);
    struct aim *aim = next_aim++;
    if (!aim->signal) {
        survey_take(&aim->survey, &victim, (uintptr_t)stepping_end);
        aim->signal = signal;
        aim->point = 0;
        abandon_trial(EXIT_SUCCESS);
    }
    if (!run_to_point(aim))
        abandon_trial(EXIT_STRAYED);

    if (signal == SIGSTOP) {
        tracee_leave_stopped(&victim);
    } else {
        kill(victim.pid, SIGKILL);
        await_death(victim.pid);
    }
    return aim->point == aim->survey.count - 1;
}

void victim_resume(void)
{
    kill(victim.pid, SIGCONT);
    assert_int_equal(status_of_child(victim.pid), 0);
}

static void run_trial(const void *argument)
{
    const struct sweep *s = argument;
    next_aim = s->aims;
    end_of_aims = s->aims + VICTIMS_MAX;
    alarm(TRIAL_SECONDS);
    simtime_start();
    s->trial(s->argument);
}

/* ---- The sweep ---- */

static size_t victims_surveyed(const struct sweep *s)
{
    size_t count = 0;
    while (count < VICTIMS_MAX && s->aims[count].signal)
        count++;
    return count;
}

/* Whether a strike just before this instruction differs from all those tried so far. */
static bool is_distinct(const struct aim *aim, size_t point)
{
    const struct instruction *previous = &aim->survey.instructions[point - 1];
    enum effect least = aim->signal == SIGKILL ? EFFECT_CHANGES : EFFECT_READS;
    return previous->effect >= least || point == aim->survey.count - 1;
}

/* Move on as an odometer does. False after the last point. */
static bool advance(struct sweep *s)
{
    bool every = s->every_instruction;
    for (size_t depth = victims_surveyed(s); depth > 0; depth--, every = false) {
        struct aim *aim = &s->aims[depth - 1];
        while (++aim->point < aim->survey.count)
            if (every || is_distinct(aim, aim->point))
                return true;
        aim->signal = 0;
    }
    return false;
}

static void print_points(const struct sweep *s)
{
    for (const struct aim *aim = s->aims; aim < s->aims + victims_surveyed(s); aim++) {
        const char *pc = (const char *)aim->survey.instructions[aim->point].place.pc;
        Dl_info object = {.dli_fname = "?"};
        dladdr(pc, &object);
        print_error("%s before instruction %zu of %zu: addr2line -fipe %s %#tx\n",
                    aim->signal == SIGKILL ? "killed" : "stopped", aim->point + 1,
                    aim->survey.count - 1, object.dli_fname, pc - (const char *)object.dli_fbase);
    }
}

/* Returns 0, or the exit code of the trial that it stopped at. */
static int try_all_points(struct sweep *s)
{
    s->counts = (struct counts){.sweeps = 1};
    for (size_t depth = 0; depth < VICTIMS_MAX; depth++)
        s->aims[depth].signal = 0;
    for (;;) {
        size_t surveyed = victims_surveyed(s);
        int status = status_of_child(child_start(run_trial, s));
        children_end(); /* forgets it */
        if (status != 0)
            return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
        if (victims_surveyed(s) > surveyed) {
            s->counts.instructions += s->aims[surveyed].survey.count - 1;
            continue;
        }
        assert_int_not_equal(surveyed, 0);
        ++*(s->aims[surveyed - 1].signal == SIGKILL ? &s->counts.kills : &s->counts.stops);
        if (!advance(s))
            return 0;
    }
}

/* Stepping is several times faster on one core, and the path must not depend on which it is. */
static int try_on_one_core(struct sweep *s)
{
    cpu_set_t all;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int result = try_all_points(s);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    return result;
}

static void print_counts(const char *title, struct counts counts)
{
    print_message("%-68s %7zu instructions %6zu kills %6zu stops\n", title, counts.instructions,
                  counts.kills, counts.stops);
}

void sweep(const char *title, const char *detail, child_body *trial, const void *argument)
{
    static struct aim *aims;
    char full_title[128];
    snprintf(full_title, sizeof full_title, "%s%s, %s: %s", title, way.flags ? " (containers)" : "",
             way.signal == SIGKILL ? "killed" : "stopped", detail);
    if (!tracing_is_allowed()) {
        was_forbidden = true;
        print_message("ptrace is forbidden here\n");
        skip();
    }
    if (!aims)
        aims = mmap(NULL, VICTIMS_MAX * sizeof *aims, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(aims, MAP_FAILED);

    struct sweep s = {trial, argument, aims, setting("SHMQ_EVERY_INSTRUCTION", 0), {0}};
    int result = EXIT_STRAYED;
    for (int tries = 0; tries < SWEEP_TRIES && result == EXIT_STRAYED; tries++)
        result = try_on_one_core(&s);
    if (result != 0) {
        print_error("\n");
        print_points(&s);
        fail_msg("%s: %s", full_title,
                 result == EXIT_STRAYED ? "the victim's path varies" : "a trial failed");
    }
    print_counts(full_title, s.counts);
    program_counts.sweeps++;
    program_counts.instructions += s.counts.instructions;
    program_counts.kills += s.counts.kills;
    program_counts.stops += s.counts.stops;
}

void sweep_each_way(const char *title, const char *detail, child_body *trial, const void *argument)
{
    static const struct way ways[] = {
        {SIGKILL, 0}, {SIGSTOP, 0}, {SIGKILL, SHMQ_CONTAINERS}, {SIGSTOP, SHMQ_CONTAINERS}};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        way = ways[i];
        sweep(title, detail, trial, argument);
    }
}

int sweeps_end(int failures)
{
    char title[32];
    snprintf(title, sizeof title, "all %zu sweeps", program_counts.sweeps);
    print_counts(title, program_counts);
    return failures ? EXIT_FAILURE : was_forbidden ? EXIT_SKIPPED : EXIT_SUCCESS;
}
