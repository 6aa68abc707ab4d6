/* A producer and two workers, each in a process of its own, square 1 to 4. Prints "1 4 9 16". */
#include <shmq/pipeline.h>
#include <stdio.h>
#include <string.h>

enum {
    COUNT = 4
};

struct square {
    int number, value;
};

static int produce(shmq_job *job, const shmq_msg *none, void *context)
{
    (void)none;
    (void)context;
    int rc = SHMQ_OK;
    for (int number = 1; number <= COUNT && rc == SHMQ_OK; number++)
        rc = shmq_job_emit(job, &number, sizeof number);
    return rc;
}

static int square(shmq_job *job, const shmq_msg *msg, void *context)
{
    (void)context;
    if (msg->size != sizeof(int))
        return shmq_job_fail(job, "%zu bytes are not a number", msg->size);
    int number = *(const int *)msg->data;
    struct square result = {number, number * number};
    return shmq_job_emit(job, &result, sizeof result);
}

/* Runs in this process. Results come in the order that the workers finish. */
static int collect(void *context, const void *data, size_t size)
{
    struct square result;
    if (size != sizeof result)
        return -1;
    memcpy(&result, data, size);
    ((int *)context)[result.number - 1] = result.value;
    return 0;
}

int main(void)
{
    int squares[COUNT] = {0};
    shmq_pipeline_options options = SHMQ_PIPELINE_OPTIONS_INIT;
    options.on_result = collect;
    options.context = squares;

    shmq_stage producer = SHMQ_STAGE_INIT, workers = SHMQ_STAGE_INIT;
    producer.callback = produce;
    workers.callback = square;
    workers.workers = 2;

    shmq_pipeline *pipeline = NULL;
    int rc = shmq_pipeline_create(&options, &pipeline);
    if (rc == SHMQ_OK)
        rc = shmq_pipeline_add_producer(pipeline, &producer);
    if (rc == SHMQ_OK)
        rc = shmq_pipeline_add_stage(pipeline, &workers);
    if (rc == SHMQ_OK)
        rc = shmq_pipeline_run(pipeline, NULL);
    shmq_pipeline_destroy(pipeline);
    if (rc != SHMQ_OK) {
        fprintf(stderr, "squares: %s\n", shmq_last_error());
        return 1;
    }
    printf("%d %d %d %d\n", squares[0], squares[1], squares[2], squares[3]);
    return 0;
}
