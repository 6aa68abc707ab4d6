/* The life of a forked process that runs a stage's or a producer's callback. */
#include "supervisor/stages/callback.h"

#include "os/error.h"
#include "supervisor/flow/settle.h"
#include "supervisor/stages/emitter.h"

#include <bsd/string.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct shmq_job {
    const struct stage *stage;
    struct emitter results;
    char reason[REASON_BYTES];
};

/* Set only in the forked process, which runs one callback and never returns to the program. */
static shmq_cancel *termination;

static void on_termination(int signal)
{
    (void)signal;
    shmq_cancel_fire(termination); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe */
}

int shmq_job_emit(shmq_job *job, const void *data, size_t size)
{
    if (!job)
        return error_set(SHMQ_EINVAL, "cannot emit a result: the job is NULL");
    int rc = emitter_add(&job->results, data, size);
    if (rc != SHMQ_OK)
        strlcpy(job->reason, shmq_last_error(), sizeof job->reason);
    return rc;
}

int shmq_job_fail(shmq_job *job, const char *format, ...)
{
    if (!job || !format)
        return error_set(SHMQ_EINVAL, "cannot fail a job: an argument is NULL");
    va_list args;
    va_start(args, format);
    vsnprintf(job->reason, sizeof job->reason, format, args);
    va_end(args);
    return SHMQ_EFAILED;
}

shmq_cancel *shmq_job_cancel(const shmq_job *job)
{
    return job ? termination : NULL;
}

static int call(shmq_job *job, const shmq_msg *msg)
{
    job->reason[0] = '\0';
    int rc = job->stage->plan.callback(job, msg, job->stage->plan.context);
    if (rc != SHMQ_OK && !job->reason[0])
        snprintf(job->reason, sizeof job->reason, "the callback returned %d", rc);
    return rc;
}

/* Pass on the result of a library call. */
static int explained(shmq_job *job, int rc)
{
    if (rc != SHMQ_OK)
        strlcpy(job->reason, shmq_last_error(), sizeof job->reason);
    return rc;
}

/* A lease that was lost is another worker's to settle. */
static int finish(shmq_job *job, shmq_reader *reader, const shmq_msg *msg)
{
    int rc = emitter_finish(&job->results, reader, msg);
    return explained(job, rc == SHMQ_ESTALE ? SHMQ_OK : rc);
}

/* It outlasts a stopped process that holds the lock. */
static int nack(const shmq_job *job, shmq_reader *reader, const shmq_msg *msg)
{
    int rc;
    do
        rc = shmq_nack(reader, msg, settle_delay_ns(job->stage, shmq_attempt(msg)), job->reason);
    while (rc == SHMQ_EBUSY && !shmq_cancel_fired(termination));
    return rc;
}

static int work(shmq_job *job, shmq_reader *reader)
{
    bool can_forward = shmq_can_forward(reader, job->results.writer) == SHMQ_OK;
    for (;;) {
        shmq_msg msg;
        int rc = shmq_recv(reader, &msg, SHMQ_FOREVER);
        /* The supervisor finds out for itself how the channel ended. */
        if (rc == SHMQ_ECLOSED || rc == SHMQ_EFAILED || rc == SHMQ_ECANCELED)
            return SHMQ_OK;
        if (rc != SHMQ_OK)
            return explained(job, rc);

        emitter_begin(&job->results, can_forward);
        rc = call(job, &msg);
        if (rc == SHMQ_OK && (rc = finish(job, reader, &msg)) == SHMQ_OK)
            continue;
        if (shmq_cancel_fired(termination))
            return SHMQ_OK;
        if (run_has(job->stage->run, SHMQ_PIPELINE_ABORT_ON_ERROR))
            return rc; /* still holding the message, which is how the supervisor finds it */
        rc = nack(job, reader, &msg);
        if (rc != SHMQ_OK && rc != SHMQ_ESTALE)
            return explained(job, rc);
    }
}

static int consume(shmq_job *job)
{
    shmq_reader_options options = SHMQ_READER_OPTIONS_INIT;
    options.cancel = termination;
    options.lock_wait_ns = SHMQ_FOREVER;
    shmq_reader *reader;
    int rc = shmq_reader_open(job->stage->in->name, &options, &reader);
    if (rc != SHMQ_OK)
        return explained(job, rc);
    rc = work(job, reader);
    if (rc == SHMQ_OK)
        shmq_reader_close(reader);
    return rc;
}

/* A producer that was told to stop has not sent everything, whatever it returns. */
static int produce(shmq_job *job)
{
    int rc = call(job, NULL);
    if (rc == SHMQ_OK && shmq_cancel_fired(termination))
        return shmq_job_fail(job, "it was stopped by SIGTERM");
    return rc;
}

static int serve(shmq_job *job)
{
    int rc = shmq_cancel_create(NULL, 0, &termination);
    if (rc != SHMQ_OK)
        return explained(job, rc);
    struct sigaction action = {.sa_handler = on_termination};
    sigaction(SIGTERM, &action, NULL);
    sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);

    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    options.cancel = termination;
    options.lock_wait_ns = SHMQ_FOREVER;
    rc = shmq_writer_open(job->stage->out->name, &options, &job->results.writer);
    if (rc != SHMQ_OK)
        return explained(job, rc);
    rc = job->stage->in ? consume(job) : produce(job);
    shmq_writer_abandon(job->results.writer);
    return rc;
}

/* Copies of these would keep tripwires from tripping, and pipes from ending. */
static void close_supervisor_files(struct run *run)
{
    for (size_t i = 0; i < run->child_count; i++)
        child_close(&run->children[i]);
    output_close(&run->output);
    fd_close(&run->joblog.fd);
}

bool callback_start(struct child *child)
{
    struct run *run = child->stage->run;
    if (!child->words) {
        void *page = mmap(NULL, sizeof *child->words, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED)
            return false;
        child->words = page;
    }
    child->words->code = SHMQ_OK;
    pid_t pid = spawn_fork(&run->spawner, &child->process);
    if (pid > 0)
        child_started(child);
    if (pid != 0)
        return pid > 0;

    struct variables variables = {0};
    child_add_variables(child, NULL, &variables);
    environ =
        environment_make(&variables) ?: environ; /* setenv() may wait for a thread that is gone */
    close_supervisor_files(run);
    shmq_job job = {.stage = child->stage, .results.is_own = child->stage->out->is_own};
    int rc = serve(&job);
    strlcpy(child->words->reason, job.reason, sizeof child->words->reason);
    child->words->code = rc;
    fflush(NULL);
    _exit(rc == SHMQ_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}
