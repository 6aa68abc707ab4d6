/* Receives, writes and acks in turn, whatever the messages come from. */
#include "common/printer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/messages.h"
#include "os/clock.h"

#define IDLE_CHECK_NS SHMQ_MS(200)
#define SLOW_WRITE_NS SHMQ_MS(20)

/* With no events it only looks. Returns false if nobody reads stdout any more. */
static bool await_stdout(short events)
{
    struct pollfd out = {.fd = STDOUT_FILENO, .events = events};

    return poll(&out, 1, events != 0 ? -1 : 0) <= 0 || (out.revents & (POLLERR | POLLHUP)) == 0;
}

/* Returns PRINTER_RECEIVED or an exit code. It waits in slices, to notice a closed stdout. */
static int receive(struct printer *printer)
{
    bool forever = printer->timeout_ns == SHMQ_FOREVER;
    int64_t began_ns = forever ? 0 : clock_now_ns();
    int64_t left_ns = forever ? INT64_MAX : printer->timeout_ns;

    if (printer->output.on_progress != NULL && !await_stdout(POLLOUT))
        return EXIT_SIGNAL + SIGPIPE;
    do {
        int status = printer->receive(printer, MIN(left_ns, IDLE_CHECK_NS));

        if (status != PRINTER_NOTHING_YET)
            return status;
        if (!await_stdout(0))
            return EXIT_SIGNAL + SIGPIPE;
        if (!forever)
            left_ns = printer->timeout_ns - (clock_now_ns() - began_ns);
    } while (left_ns > 0);
    return EXIT_TIMED_OUT;
}

/* Returns 0 or an errno. */
static int write_batch(struct printer *printer)
{
    printer->output.written = 0;
    for (size_t i = 0; i < printer->held; i++) {
        int error = record_put(&printer->output, printer->batch[i].data, printer->batch[i].size);

        if (error != 0)
            return error;
    }
    return record_flush(&printer->output);
}

/* After a failed write: how many went out whole, and whether a part of the next did. */
static size_t count_written(const struct printer *printer, bool *torn)
{
    uint64_t bytes = printer->output.written;
    size_t overhead = record_overhead(printer->output.format);
    size_t whole = 0;

    while (whole < printer->held && bytes >= printer->batch[whole].size + overhead)
        bytes -= printer->batch[whole++].size + overhead;
    *torn = bytes > 0;
    return whole;
}

static int ack(struct printer *printer, size_t count)
{
    printer->wanted -= count;
    return count == 0 ? EXIT_SUCCESS : printer->ack(printer, count);
}

static int fail_to_write(struct printer *printer, int error)
{
    bool torn;

    ack(printer, count_written(printer, &torn));

    int status = exit_code_for_stdout(error);
    if (torn && error != EPIPE)
        report("the last record written is cut short; its message stays in \"%s\"", printer->name);
    return status;
}

static int print_batch(struct printer *printer)
{
    int64_t start_ns = clock_now_ns();
    int error = write_batch(printer);

    if (error != 0)
        return fail_to_write(printer, error);
    printer->slow = clock_now_ns() - start_ns > SLOW_WRITE_NS;
    return ack(printer, printer->held);
}

size_t printer_next_limit(const struct printer *printer, size_t limit, size_t max)
{
    if (printer->slow)
        return 1;
    return printer->held == limit ? MIN(2 * limit, max) : limit;
}

int printer_run(struct printer *printer)
{
    int status = EXIT_SUCCESS;

    printer->output.fd = STDOUT_FILENO;
    printer->output.format = chosen_format();
    while (printer->wanted > 0 && status == EXIT_SUCCESS) {
        status = receive(printer);
        if (status != PRINTER_RECEIVED)
            break;
        status = print_batch(printer);
    }
    record_writer_free(&printer->output);
    return status;
}
