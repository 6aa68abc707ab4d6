/*
 * shmq-recv: prints channels' messages, and acks each only once stdout has taken all of it.
 *
 * Every batch is settled before the next receive, so an end is always the real one. Whatever is
 * unwritten at an exit goes back to the channel when the reader closes.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/settings.h"
#include "common/signals.h"
#include "os/clock.h"
#include "verbs/verbs.h"

enum {
    BATCH_MAX = 1024
};

#define IDLE_CHECK_NS SHMQ_MS(200)
#define SLOW_WRITE_NS SHMQ_MS(20)

static uint64_t wanted = UINT64_MAX;
static int64_t timeout_ns = SHMQ_FOREVER;

struct source {
    const char *name;
    shmq_reader *reader;
    /* Leases expire and stdout can stall: take one message at a time, and only when it has room. */
    bool paced;
    size_t batch_limit, batch_max;
};

struct receiver {
    struct source sources[SHMQ_SELECT_MAX]; /* those that have not ended */
    size_t source_count;
    struct source *from; /* the latest that was asked */
    int end_status;      /* a failure once any has ended in one */
    struct record_writer output;
    size_t held;
    shmq_msg batch[BATCH_MAX];
};

static void renew_lease(void *context)
{
    struct receiver *receiver = context;

    /* If it is lost all the same, the ack says so. */
    if (receiver->from->paced)
        shmq_renew(receiver->from->reader, &receiver->batch[0]);
}

static void plan_batches(struct receiver *receiver, struct source *source)
{
    const shmq_config *config = shmq_reader_config(source->reader);
    struct stat out;
    bool can_stall = fstat(STDOUT_FILENO, &out) != 0 || !S_ISREG(out.st_mode);

    source->paced = config->lease_ns != 0 && can_stall;
    source->batch_max = source->paced ? 1 : MIN(BATCH_MAX, MAX(config->spare_slots, 1));
    source->batch_limit = 1;
    if (source->paced) {
        receiver->output.on_progress = renew_lease;
        receiver->output.context = receiver;
    }
}

/* With no events it only looks. Returns false if nobody reads stdout any more. */
static bool await_stdout(short events)
{
    struct pollfd out = {.fd = STDOUT_FILENO, .events = events};

    return poll(&out, 1, events != 0 ? -1 : 0) <= 0 || (out.revents & (POLLERR | POLLHUP)) == 0;
}

enum {
    RECEIVED = -1
};

/* Sets `from`, and returns what a receive from it did. */
static int receive_from_any(struct receiver *receiver, int64_t wait_ns)
{
    shmq_case cases[SHMQ_SELECT_MAX];
    size_t ready = 0;
    int rc = SHMQ_OK;

    if (receiver->source_count > 1) {
        for (size_t i = 0; i < receiver->source_count; i++)
            cases[i] = (shmq_case){.reader = receiver->sources[i].reader};
        rc = shmq_select(cases, receiver->source_count, &ready, catch_stop_signals(), wait_ns);
        wait_ns = SHMQ_NOWAIT;
    }

    struct source *from = receiver->from = &receiver->sources[ready];
    if (rc != SHMQ_OK)
        return rc;
    return shmq_recv_batch(from->reader, receiver->batch, MIN(from->batch_limit, wanted),
                           &receiver->held, wait_ns);
}

/* One channel's failure is reported at once, and the others are still read to their ends. */
static void end_source(struct receiver *receiver, int rc)
{
    if (rc != SHMQ_ECLOSED)
        receiver->end_status = exit_code_for(rc, receiver->from->name);
    shmq_reader_close(receiver->from->reader);
    *receiver->from = receiver->sources[--receiver->source_count];
}

static int time_out(const struct receiver *receiver)
{
    report("no message came from \"%s\"%s in %s", receiver->sources[0].name,
           receiver->source_count > 1 ? " or the others" : "", time_text(timeout_ns).text);
    return receiver->end_status != EXIT_SUCCESS ? receiver->end_status : EXIT_TIMED_OUT;
}

/* Returns RECEIVED or an exit code. It waits in slices, to notice a closed stdout while idle. */
static int receive(struct receiver *receiver)
{
    int64_t began_ns = timeout_ns == SHMQ_FOREVER ? 0 : clock_now_ns();
    int64_t left_ns = timeout_ns == SHMQ_FOREVER ? INT64_MAX : timeout_ns;

    if (receiver->output.on_progress != NULL && !await_stdout(POLLOUT))
        return EXIT_SIGNAL + SIGPIPE;
    while (receiver->source_count > 0) {
        int rc = receive_from_any(receiver, MIN(MAX(left_ns, 0), IDLE_CHECK_NS));

        if (rc == SHMQ_OK)
            return RECEIVED;
        if (rc == SHMQ_ECANCELED)
            return exit_code_for(rc, NULL);
        if (timeout_ns != SHMQ_FOREVER)
            left_ns = timeout_ns - (clock_now_ns() - began_ns);
        if (rc != SHMQ_ETIMEDOUT)
            end_source(receiver, rc);
        else if (!await_stdout(0))
            return EXIT_SIGNAL + SIGPIPE;
        else if (left_ns <= 0)
            return time_out(receiver);
    }
    return EXIT_SUCCESS;
}

/* Returns 0 or an errno. */
static int write_batch(struct receiver *receiver)
{
    receiver->output.written = 0;
    for (size_t i = 0; i < receiver->held; i++) {
        int error = record_put(&receiver->output, receiver->batch[i].data, receiver->batch[i].size);

        if (error != 0)
            return error;
    }
    return record_flush(&receiver->output);
}

/* After a failed write: how many of the batch went out whole, and whether a part of the next did.
 */
static size_t count_written(const struct receiver *receiver, bool *torn)
{
    uint64_t bytes = receiver->output.written;
    size_t overhead = record_overhead(receiver->output.format);
    size_t whole = 0;

    while (whole < receiver->held && bytes >= receiver->batch[whole].size + overhead)
        bytes -= receiver->batch[whole++].size + overhead;
    *torn = bytes > 0;
    return whole;
}

static int ack(struct receiver *receiver, size_t count)
{
    int rc = count == 0 ? SHMQ_OK : shmq_ack_batch(receiver->from->reader, receiver->batch, count);

    wanted -= count;
    if (rc != SHMQ_ESTALE)
        return exit_code_for(rc, receiver->from->name);
    report("a lease on \"%s\" was taken back while its message was being written, so that message "
           "may be seen twice",
           receiver->from->name);
    return EXIT_SUCCESS;
}

static int fail_to_write(struct receiver *receiver, int error)
{
    bool torn;

    ack(receiver, count_written(receiver, &torn));

    int status = exit_code_for_stdout(error);
    if (torn && error != EPIPE)
        report("the last record written is cut short; its message stays in \"%s\"",
               receiver->from->name);
    return status;
}

/* Batches grow while stdout keeps up. Behind a slow one they would keep work from other readers. */
static int print_batch(struct receiver *receiver)
{
    int64_t start_ns = clock_now_ns();
    int error = write_batch(receiver);

    if (error != 0)
        return fail_to_write(receiver, error);
    if (clock_now_ns() - start_ns > SLOW_WRITE_NS)
        receiver->from->batch_limit = 1;
    else if (receiver->held == receiver->from->batch_limit)
        receiver->from->batch_limit =
            MIN(2 * receiver->from->batch_limit, receiver->from->batch_max);
    return ack(receiver, receiver->held);
}

static int print_messages(struct receiver *receiver)
{
    int status = EXIT_SUCCESS;

    while (wanted > 0 && status == EXIT_SUCCESS) {
        status = receive(receiver);
        if (status != RECEIVED)
            break;
        status = print_batch(receiver);
    }
    return status;
}

static int add_source(struct receiver *receiver, const char *name)
{
    struct source *source = &receiver->sources[receiver->source_count];
    int status = open_reader(name, catch_stop_signals(), &source->reader);

    if (status != EXIT_SUCCESS)
        return status;
    source->name = name;
    plan_batches(receiver, source);
    receiver->source_count++;
    return EXIT_SUCCESS;
}

static int run_recv(const struct operands *operands)
{
    static struct receiver receiver;
    int status = EXIT_SUCCESS;

    if (operands->count > SHMQ_SELECT_MAX)
        return usage_error("cannot merge %d channels: the most is %d", operands->count,
                           SHMQ_SELECT_MAX);
    receiver.output = (struct record_writer){.fd = STDOUT_FILENO, .format = chosen_format()};
    for (int i = 0; i < operands->count && status == EXIT_SUCCESS; i++)
        status = add_source(&receiver, operands->values[i]);
    if (status == EXIT_SUCCESS)
        status = print_messages(&receiver);
    for (size_t i = 0; i < receiver.source_count; i++)
        shmq_reader_close(receiver.sources[i].reader);
    record_writer_free(&receiver.output);
    return status != EXIT_SUCCESS ? status : receiver.end_status;
}

static const struct verb_option options[] = {
    {"count", "N", "take no more than N messages", set_number, &wanted, .letter = 'n'},
    {"timeout", "TIME", "give up, with exit code 3, when nothing has come for this long", set_time,
     .target = &timeout_ns},
    {0},
};

const struct verb recv_verb = {
    .name = "recv",
    .summary = "print messages until the end",
    .usage = "NAME...",
    .description =
        "Print each message as a record, until the channel is completed and empty. A message is "
        "acked once stdout has taken all of it; any other goes back to the channel.\n"
        "Up to 63 channels are merged, taking turns, until all have ended. If one fails, the "
        "others are still read, and the exit code is 1.\n"
        "What a pipe has taken counts as written, even if nothing reads it: use --count rather "
        "than head, and shmq-work to ack only what a command has processed.",
    .example = "shmq-recv jobs --wait > jobs.txt\n"
               "shmq-recv jobs --count 1 --timeout 5s",
    .groups = {{NULL, options}, {NULL, record_options}, OPENING_GROUPS},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_recv,
};
