/* shmq-recv: prints the messages of one or more channels, taking turns. */
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/printer.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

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
    struct printer printer;                 /* first, so that its calls can find the rest */
    struct source sources[SHMQ_SELECT_MAX]; /* those that have not ended */
    size_t source_count;
    struct source *from; /* the latest that was asked */
    int end_status;      /* a failure once any has ended in one */
};

static void renew_lease(void *context)
{
    struct receiver *receiver = context;

    /* If it is lost all the same, the ack says so. */
    if (receiver->from->paced)
        shmq_renew(receiver->from->reader, &receiver->printer.batch[0]);
}

static void plan_batches(struct receiver *receiver, struct source *source)
{
    const shmq_config *config = shmq_reader_config(source->reader);
    struct stat out;
    bool can_stall = fstat(STDOUT_FILENO, &out) != 0 || !S_ISREG(out.st_mode);

    source->paced = config->lease_ns != 0 && can_stall;
    source->batch_max = source->paced ? 1 : MIN(PRINTER_BATCH_MAX, MAX(config->spare_slots, 1));
    source->batch_limit = 1;
    if (source->paced) {
        receiver->printer.output.on_progress = renew_lease;
        receiver->printer.output.context = receiver;
    }
}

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
    return shmq_recv_batch(from->reader, receiver->printer.batch,
                           MIN(from->batch_limit, receiver->printer.wanted),
                           &receiver->printer.held, wait_ns);
}

/* One channel's failure is reported at once, and the others are still read to their ends. */
static void end_source(struct receiver *receiver, int rc)
{
    if (rc != SHMQ_ECLOSED)
        receiver->end_status = exit_code_for(rc, receiver->from->name);
    shmq_reader_close(receiver->from->reader);
    *receiver->from = receiver->sources[--receiver->source_count];
}

static int receive(struct printer *printer, int64_t wait_ns)
{
    struct receiver *receiver = (struct receiver *)printer;

    for (; receiver->source_count > 0; wait_ns = SHMQ_NOWAIT) {
        int rc = receive_from_any(receiver, wait_ns);

        printer->name = receiver->from->name;
        if (rc == SHMQ_OK)
            return PRINTER_RECEIVED;
        if (rc == SHMQ_ETIMEDOUT)
            return PRINTER_NOTHING_YET;
        if (rc == SHMQ_ECANCELED)
            return exit_code_for(rc, NULL);
        end_source(receiver, rc);
    }
    return EXIT_SUCCESS;
}

static int ack(struct printer *printer, size_t count)
{
    struct source *from = ((struct receiver *)printer)->from;
    int rc = shmq_ack_batch(from->reader, printer->batch, count);

    from->batch_limit = printer_next_limit(printer, from->batch_limit, from->batch_max);
    if (rc != SHMQ_ESTALE)
        return exit_code_for(rc, from->name);
    report("a lease on \"%s\" was taken back while its message was being written, so that message "
           "may be seen twice",
           from->name);
    return EXIT_SUCCESS;
}

static int print_messages(struct receiver *receiver)
{
    int status = printer_run(&receiver->printer);

    if (status != EXIT_TIMED_OUT)
        return status;
    report("no message came from \"%s\"%s in %s", receiver->sources[0].name,
           receiver->source_count > 1 ? " or the others" : "", time_text(timeout_ns).text);
    return receiver->end_status != EXIT_SUCCESS ? receiver->end_status : EXIT_TIMED_OUT;
}

static int add_source(struct receiver *receiver, const char *name)
{
    struct source *source = &receiver->sources[receiver->source_count];
    int status = open_reader_within(name, catch_stop_signals(), timeout_ns, &source->reader);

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
    receiver.printer = (struct printer){receive, ack, .wanted = wanted, .timeout_ns = timeout_ns};
    for (int i = 0; i < operands->count && status == EXIT_SUCCESS; i++)
        status = add_source(&receiver, operands->values[i]);
    if (status == EXIT_SUCCESS)
        status = print_messages(&receiver);
    for (size_t i = 0; i < receiver.source_count; i++)
        shmq_reader_close(receiver.sources[i].reader);
    return status != EXIT_SUCCESS ? status : receiver.end_status;
}

static const struct verb_option options[] = {
    {"count", "N", "take no more than N messages", set_number, &wanted, .letter = 'n'},
    {"timeout", "TIME", "give up, with exit code 3, when nothing has come for this long", set_time,
     .target = &timeout_ns},
    SPIN_OPTION,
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
