/* A child: one of a stage's places for a process, and the states that it goes through. */
#ifndef SHMQ_SUPERVISOR_CHILD_H
#define SHMQ_SUPERVISOR_CHILD_H

#include "supervisor/flow/task.h"
#include "supervisor/state/failure.h"
#include "supervisor/system/environment.h"
#include "supervisor/system/fd.h"
#include "supervisor/system/spawn.h"

enum child_state {
    CHILD_IDLE,      /* its stage may start a process here */
    CHILD_RUNNING,   /* the deadline is the job's timeout */
    CHILD_STOPPING,  /* its group was sent SIGTERM; at the deadline, SIGKILL */
    CHILD_LINGERING, /* the leader has ended for good, and its helpers get time to finish */
    CHILD_CLEARING,  /* the leader is gone, and the rest of its family is being ended */
    CHILD_BACKOFF,   /* idle again at the deadline */
    CHILD_RETIRED,
    CHILD_STATES
};

enum child_event {
    EVENT_EXITED,
    EVENT_DEADLINE,
    EVENT_TICK,
    EVENT_STOP, /* see child_terminate() */
    CHILD_EVENTS
};

/* Shared with a forked callback, which fills it in before it exits with a failure. */
struct last_words {
    int code;
    char reason[REASON_BYTES];
};

/* What a filter process has been given and has answered. Zeroed when one starts. */
struct dialogue {
    struct record_buffer answers;
    uint64_t given, answered;
    uint64_t given_bytes;
    int64_t heard_ns;  /* the start of its present silence */
    int64_t pushed_ns; /* when its stdin was closed to make it answer, until it does */
    bool has_surplus;  /* it answered a record that it had not been sent */
    bool overflowed;   /* an answer was too big */
};

/* What has been read of a job's stdout and stderr. Zeroed when one starts. */
struct capture {
    bool is_midline[2];
    size_t tail_size;
    char tail[REASON_BYTES / 2]; /* of its stderr */
};

struct child {
    struct stage *stage;
    enum child_state state;
    struct process process;
    int64_t started_ns, ended_ns, deadline_ns, kill_ns;
    bool timed_out;
    int terminal_signal;    /* that stopped it, so that it had to be killed */
    struct outcome outcome; /* set once the leader has ended */
    uint32_t starts;
    uint32_t false_starts;    /* in a row */
    uint64_t progress_mark;   /* what its stage had done when it last ended */
    struct last_words *words; /* of a callback */

    /* For commands that the supervisor feeds. */
    struct task_queue tasks;
    int to_fd, from_fd, errors_fd;
    int stdin_fd;     /* its own end of to_fd, so that writes never fail and can be counted */
    size_t unwritten; /* the end of the last task's input */
    bool is_full;     /* to_fd is */
    bool is_closing;  /* to_fd is closed once all is written */
    struct dialogue dialogue;
    struct capture capture;
};

/* Its place in its stage, from 1. */
static inline uint32_t child_slot(const struct child *child)
{
    return child - child->stage->children + 1;
}

#define child_warn(child, ...) stage_warn((child)->stage, child_slot(child), __VA_ARGS__)

void child_init(struct child *child, struct stage *stage);
void child_handle(struct child *child, enum child_event event);

/* Add the variables that every child gets. task is the first that it will be given, or NULL. */
void child_add_variables(const struct child *child, const struct task *task,
                         struct variables *variables);

/* In these two, false is a failure that errno explains. */

/* Start the stage's program with this argv, or else its command, with argv[1] as $1 if given. */
bool child_spawn(struct child *child, char *const *argv, struct variables *variables,
                 const int fds[3]);

/* The same for a task, with pipes to and from the process. */
bool child_start_piped(struct child *child, const struct task *task, char *const *argv);

/* Note that a process has been started in child->process. */
void child_started(struct child *child);

/* SIGTERM now, and SIGKILL at kill_ns. */
void child_terminate(struct child *child, int64_t kill_ns);

/* Stop a running child for taking too long. */
void child_time_out(struct child *child);

/* For a child that has just ended: wait before the next start, or never start again. */
void child_back_off(struct child *child);
void child_retire(struct child *child);

/* Queue a task for the child's stdin, and write what the pipe takes. */
void child_give(struct child *child, struct task *task);
void child_write(struct child *child);

/* Close its stdin, once all that it was given has been written. */
void child_close_stdin(struct child *child);

/* Take the child's oldest task, or NULL. */
struct task *child_take(struct child *child);

static inline bool child_is_live(const struct child *child)
{
    return child->state >= CHILD_RUNNING && child->state <= CHILD_CLEARING;
}

static inline bool child_any_live(const struct child *children, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (child_is_live(&children[i]))
            return true;
    return false;
}

/* Whether the process that ended did so with a status that its stage accepts. */
bool child_succeeded(const struct child *child);

/* Whether it ended by a signal or a timeout, or is a shell that says its command did. */
bool child_was_killed(const struct child *child);

/* Whether the shell said that it could not run the command. */
bool child_not_found(const struct child *child);

void child_close_pipes(struct child *child);
void child_close(struct child *child);

#endif
