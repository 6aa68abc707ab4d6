/* shmq-run: a pipeline of worker pools, on channels of its own. */
#include <unistd.h>

#include "common/records.h"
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
    (void)operands;
    options.flags =
        (keep_order ? SHMQ_PIPELINE_KEEP_ORDER : 0) | (resume ? SHMQ_PIPELINE_RESUME : 0);
    options.max_deliveries = (uint32_t)max_deliveries;
    options.input_fd = STDIN_FILENO;
    return run_stages(&options);
}

const struct verb run_verb = {
    .name = "run",
    .summary = "run commands in parallel, as a pipeline that survives crashes",
    .usage = "[-j N] STAGE [[-j N] STAGE]...",
    .description =
        "Feeds the records of stdin, or what the producers send, through the stages, and prints "
        "the last stage's results. A STAGE is --each, --pipe, --filter or --worker with a command "
        "for sh -c. A message is never spliced into the command's text.\n"
        "What fails is retried with back-off. The original input of what still fails goes to "
        "--failed FILE or stderr, and the exit code is 1.\n"
        "The first SIGINT or SIGTERM stops the input and finishes what was admitted. A second one, "
        "or the end of --grace, aborts.",
    .example = "seq 4 | shmq-run -j 2 --keep-order --each 'echo $(($1 * $1))'\n"
               "find . -type f -print0 | shmq-run -0 --each 'sha256sum -z \"$1\"'\n"
               "shmq-run --producer ./scan -j 4 --worker ./resize -j 1 --worker ./upload",
    .groups = {{"Stages", stage_options},
               {"Options", run_options},
               {NULL, supervision_options},
               {NULL, record_options}},
    .run = run,
};
