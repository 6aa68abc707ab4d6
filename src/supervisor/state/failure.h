/* Putting failures into words, and deciding what each does to the run. */
#ifndef SHMQ_SUPERVISOR_FAILURE_H
#define SHMQ_SUPERVISOR_FAILURE_H

#include "supervisor/state/stage.h"

#define PRINTF_AT(position) __attribute__((format(printf, position, position + 1)))

#define REASON_BYTES 512
#define QUOTED_BYTES 60 /* of a command or a message, in a sentence */

/* How an attempt ended, in the terms of shmq_failure. */
struct outcome {
    int code;
    int exit_status;
    int signal;
    uint32_t worker;
    char reason[REASON_BYTES];
};

/* A shmq_failure with the memory that it points to. */
struct kept_failure {
    shmq_failure shown;
    char text[2 * REASON_BYTES];
    char reason[REASON_BYTES];
    struct bytes data;
};

/* What failed. Only the outcome is needed. */
struct incident {
    const struct stage *stage;
    const struct outcome *outcome;
    uint64_t message_id;
    struct span message;
    size_t count;      /* messages, from that one on */
    uint32_t attempts; /* 0 if it was not tried to the limit */
};

PRINTF_AT(2) struct outcome outcome_of(int code, const char *format, ...);

/* Messages have failed for good. Under SHMQ_PIPELINE_ABORT_ON_ERROR that aborts the run. */
void run_note_failure(struct run *run, const struct incident *incident);
void run_note_failed_input(struct run *run, struct span input);

/* The run will have failed, but goes on admitting input. The first counts. */
void run_keep_failure(struct run *run, const struct incident *incident);

/* The run has failed, but what was admitted is finished if the policy allows. The first counts. */
void run_fail(struct run *run, const struct incident *incident);

/* These only change the phase: the loop stops the children. Those with a result return false. */
void run_abort_for(struct run *run, const struct incident *incident);
bool run_abort_for_call(struct run *run, int rc);
bool run_abort_for_errno(struct run *run, const char *what);
bool run_abort_for_spool(struct run *run);
bool run_out_of_memory(struct run *run);

/* slot is from 1, or 0 for the whole stage. */
PRINTF_AT(3) void stage_warn(const struct stage *stage, uint32_t slot, const char *format, ...);

#endif
