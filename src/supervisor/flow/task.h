/* A task: neighbouring records of one stage's input, which are run and retried together. */
#ifndef SHMQ_SUPERVISOR_TASK_H
#define SHMQ_SUPERVISOR_TASK_H

#include "supervisor/state/stage.h"
#include "supervisor/system/spool.h"

struct task_record {
    uint64_t id;              /* of its message */
    uint64_t origin;          /* its message's tag: see provenance.c */
    uint32_t end;             /* in the task's input */
    uint32_t references : 31; /* see provenance.c */
    uint32_t failed : 1;
};

struct task {
    struct stage *stage;
    LIST_ENTRY(task) in_stage;
    TAILQ_ENTRY(task) link; /* in a child's, the retry or the finished queue */

    uint64_t position; /* of its first record, among all that the stage has taken */
    size_t count;
    struct bytes records; /* struct task_record[count] */
    struct bytes leases;  /* shmq_msg[count], or empty once they are settled */
    struct bytes input;   /* the records, as a command reads them */
    struct spool output;
    struct spool errors; /* its jobs' stderr, until that is shown */
    enum record_format output_format;
    bool keeps_output; /* even if this attempt turns out to be its last failure */

    int64_t given_ns;  /* to a filter */
    int64_t due_ns;    /* of its retry */
    uint32_t runs;     /* that the supervisor has started with these leases */
    uint32_t failures; /* that it alone is to blame for */
    bool was_tried;
    bool is_suspect; /* it must have a process to itself */
    bool is_annotated;
    bool is_sent_plainly; /* its results turned out too many to forward */

    size_t weight;     /* what it adds to the stage's backlog or retained bytes */
    uint32_t handle;   /* by which its results' tags name it, or 0 */
    size_t unfinished; /* records with references */
};

static inline struct task_record *task_records(const struct task *task)
{
    return (struct task_record *)task->records.data;
}

/* Where a record starts in the task's input. index may be the count. */
static inline size_t task_offset(const struct task *task, size_t index)
{
    return index ? task_records(task)[index - 1].end : 0;
}

static inline shmq_msg *task_leases(const struct task *task)
{
    return (shmq_msg *)task->leases.data;
}

static inline size_t task_lease_count(const struct task *task)
{
    return task->leases.size / sizeof(shmq_msg);
}

/* Whether the order of the results lets it go next. */
static inline bool task_has_turn(const struct task *task)
{
    const struct stage *stage = task->stage;
    return !run_has(stage->run, SHMQ_PIPELINE_KEEP_ORDER) || task->position == stage->passed_on;
}

/* Those that allocate abort the run if they cannot, and return NULL or false. */
struct task *task_create(struct stage *stage);
bool task_add(struct task *task, const shmq_msg *msgs, size_t count);

/* Leave the task its first count records, and return a new one with the rest. */
struct task *task_split(struct task *task, size_t count);

struct span task_payload(const struct task *task, size_t index);

/* How much of its input a command's stdin gets. */
size_t task_stdin_size(const struct task *task);

/* The attempts that its first message had used before the stage took it. */
uint32_t task_earlier_attempts(const struct task *task);

size_t task_weigh(const struct task *task);

/* Tell shmq_stat() which process has the task. */
void task_annotate(struct task *task, const char *what, pid_t pid);

/* Renew its leases. False if one has been lost. */
bool task_renew(const struct task *task);

void task_ack(struct task *task);

/* For whoever has taken over the settling of its leases. */
void task_forget_leases(struct task *task);

/* Leaves its leases for the reader's close to release. */
void task_free(struct task *task);

#endif
