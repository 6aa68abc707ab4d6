/* shmq-run: a pipeline of worker pools, on channels of its own. */
#include <stdlib.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/records.h"
#include "pipeline/running.h"
#include "pipeline/stages.h"
#include "verbs/verbs.h"

static shmq_pipeline_options options = SHMQ_PIPELINE_OPTIONS_INIT;
static uint64_t max_deliveries = 5;
static bool keep_order, resume;

static const struct verb_option run_options[] = {
    {"producer", "CMD", "take the input from CMD, which sends to $SHMQ_OUT; may repeat",
     add_producer, .target = NULL},
    {"keep-order", NULL, "print the results in input order; not with --worker", set_flag,
     &keep_order, .letter = 'k'},
    {"max-deliveries", "N", "attempts at one message (5); 0: no limit", set_number, &max_deliveries,
     .max = 65535},
    {"joblog", "FILE", "list the finished inputs here", set_text, .target = &options.joblog},
    {"resume", NULL, "skip the inputs that --joblog lists", set_flag, .target = &resume},
    {"capacity", "N", "how many messages may be queued before each stage (1024)", set_number,
     &options.capacity, .max = 1 << 24},
    {"max-size", "SIZE", "the largest input, or result for a next stage (1M)", set_size,
     &options.max_size, .min = 1, .max = 1 << 30},
    {"name", "NAME", "call the channels NAME.0, NAME.1 and so on, to find them in shmq-stat",
     set_text, .target = &options.name},
    {0},
};

static int run(const struct operands *operands)
{
    if (operands->before_dashes > 0)
        return usage_error("unexpected argument \"%s\": a program to run goes after --",
                           operands->values[0]);
    add_program(operands->values);
    options.flags =
        (keep_order ? SHMQ_PIPELINE_KEEP_ORDER : 0) | (resume ? SHMQ_PIPELINE_RESUME : 0);
    options.max_deliveries = (uint32_t)max_deliveries;
    options.input_fd = STDIN_FILENO;
    int status = prepare_stages(&options);
    return status == EXIT_SUCCESS ? run_stages(&options) : status;
}

const struct verb run_verb = {
    .name = "run",
    .summary = "run commands in parallel, as a pipeline that survives crashes",
    .usage = "[-j N] -- PROGRAM [ARG...]\n[-j N] STAGE [[-j N] STAGE]... [-- PROGRAM [ARG...]]",
    .description =
        "Runs PROGRAM for each record of stdin, as xargs does. A list may have CRLF, a byte-order "
        "mark or empty lines; -0 keeps every byte.\n"
        "In an ARG, {} is the record, {.} that without its extension, {/} its last part, {//} its "
        "folder, and {/.} its last part without the extension. With none of these, the record is "
        "one more argument. No shell runs, stdin is empty, and the output passes byte for byte.\n"
        "A STAGE is --each, --pipe, --filter or --worker with a command for sh -c. Each stage "
        "takes the results of the one before. A message is never spliced into the command's text.\n"
        "A job that is killed is retried with back-off, and so is a STAGE's that exits with an "
        "error. A PROGRAM that exits with an error keeps its output, and is retried only with "
        "--on-error retry or --max-deliveries. The original input of what fails for good goes to "
        "--failed FILE or stderr, and the exit code is 1.\n"
        "Jobs get $SHMQ_SLOT (from 1 to -j), $SHMQ_ID (the message's number) and $SHMQ_ATTEMPT.\n"
        "The first SIGINT or SIGTERM stops the input and finishes what was admitted. A second one, "
        "or the end of --grace, aborts.",
    .example = "find . -name '*.log' | shmq-run -j 4 -- gzip -k {}\n"
               "find . -type f -print0 | shmq-run -0 --keep-order -n 100 -- sha256sum\n"
               "seq 4 | shmq-run -j 2 --keep-order --each 'echo $(($1 * $1))'\n"
               "shmq-run --producer ./scan -j 4 --worker ./resize -j 1 --worker ./upload",
    .groups = {{"Stages", stage_options},
               {"Options", run_options},
               {NULL, supervision_options},
               {NULL, record_options}},
    .max_operands = ANY_NUMBER,
    .run = run,
};
