/* A pipeline of numbers, run through the C API, and a record of what came of it. */
#ifndef TESTS_PIPELINE_SCENE_H
#define TESTS_PIPELINE_SCENE_H

#include "support/channel.h"

#include <shmq/pipeline.h>
#include <stdatomic.h>

enum {
    NUMBERS_MAX = 20000,
    ENDLESS = -1,
};

/* Shared by the test, which is the supervisor, and its children. Messages are decimal numbers. */
struct scene {
    shmq_pipeline_options options;
    shmq_pipeline_report report;
    shmq_pipeline *pipeline;
    char first_channel[SHMQ_NAME_MAX + 1];

    int count;   /* that each producer sends, from 1 */
    int poison;  /* the number on which square() does what misdeed says */
    int misdeed; /* a signal to raise, or else a code to return */
    atomic_int poison_tries, in_flight, most_in_flight, started;

    int result_count, failed_count, failure_count;
    long results[NUMBERS_MAX], failed[NUMBERS_MAX];
    char last_reason[256];
};

extern struct scene *scene;

long number_in(const void *data, size_t size);

/* A producer of the numbers from 1 to scene->count. */
int count_up(shmq_job *job, const shmq_msg *none, void *context);

/* A worker that emits the square of each number but the poison. */
int square(shmq_job *job, const shmq_msg *msg, void *context);

/* The on_result that set_scene() gives. */
int keep_result(void *context, const void *data, size_t size);

/* Start a test. The options may be changed until the first stage is added. */
shmq_pipeline_options *set_scene(int count);

void add_producer(shmq_job_fn callback);
int add_callback(shmq_job_fn callback, uint32_t workers);
void add_command(shmq_stage_kind kind, const char *command);
int add_stage(const shmq_stage *stage);

/* However it ends, no message, channel, child or descriptor may be left. */
int run(void);

/* The commonest plan: count_up() into square(). */
int run_squares(uint32_t workers);

void sort_results(void);
void assert_squares_but_for_poison(void);

#endif
