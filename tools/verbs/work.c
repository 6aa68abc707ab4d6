/* shmq-work: a pool of commands as the reader of an existing channel. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/messages.h"
#include "common/records.h"
#include "common/settings.h"
#include "common/signals.h"
#include "pipeline/running.h"
#include "pipeline/stages.h"
#include "verbs/verbs.h"

static shmq_pipeline_options options = SHMQ_PIPELINE_OPTIONS_INIT;

static const struct verb_option work_options[] = {
    {"out", "CHANNEL", "send the results to this channel, not to stdout", set_text,
     .target = &options.output_channel},
    {0},
};

/* Creates the channels or waits for them, as the options ask. */
static int find_channels(void)
{
    shmq_cancel *cancel = catch_stop_signals();
    shmq_reader *reader = NULL;
    shmq_writer *writer = NULL;
    int status = open_reader(options.input_channel, cancel, &reader);

    if (status == EXIT_SUCCESS)
        options.max_size = shmq_reader_config(reader)->max_size;
    shmq_reader_close(reader);
    if (status == EXIT_SUCCESS && options.output_channel != NULL)
        status = open_writer(options.output_channel, cancel, &writer);
    shmq_writer_abandon(writer);
    return status;
}

static int work(const struct operands *operands)
{
    if (operands->before_dashes > 1)
        return usage_error("unexpected argument \"%s\": a program to run goes after --",
                           operands->values[1]);
    if (operands->before_dashes == 0 && stages.count == 0)
        return usage_error("give the channel's name before --");
    add_program(operands->values + 1);
    if (stages.count != 1)
        return usage_error("give one stage: -- PROGRAM, --each, --pipe, --filter or --worker");
    if (option_given("worker") && option_given("failed"))
        return usage_error("a --worker's failures stay in the channel, and cannot go to --failed: "
                           "\"shmq-drain --purge-dead --print\" saves them");
    if (take_option("retry-delay")) {
        options.retry_delay_ns = MAX(settings_config().retry_delay_ns, 1); /* 0 is the default */
        options.retry_delay_max_ns = settings_config().retry_delay_max_ns;
    }
    options.input_channel = operands->values[0];
    int status = prepare_stages(&options);
    if (status == EXIT_SUCCESS)
        status = find_channels();
    return status == EXIT_SUCCESS ? run_stages(&options) : status;
}

const struct verb work_verb = {
    .name = "work",
    .summary = "make any command a reader of a channel",
    .usage = "NAME [-j N] -- PROGRAM [ARG...]\nNAME STAGE",
    .description =
        "Runs PROGRAM or a STAGE for the messages of the channel NAME until it ends, and prints "
        "the results. A STAGE is --each, --pipe, --filter or --worker with a command for sh -c.\n"
        "In an ARG, {} is the message, {.} that without its extension, {/} its last part, {//} its "
        "folder, and {/.} its last part without the extension. With none of these, the message is "
        "one more argument. No shell runs, stdin is empty, and the output passes byte for byte.\n"
        "A message is acked once its results are out; with --out that is one step, so no result is "
        "there twice. One that fails is retried after 1s, doubling up to 30s, or as the channel's "
        "setting or --retry-delay says, which needs no --create here. At the channel's "
        "--max-deliveries it becomes a dead letter, with its job's last line of stderr as the "
        "reason.\n"
        "A request from shmq-call is answered with its job's output instead. If the job exits with "
        "an error, the call fails at once with that reason.\n"
        "Jobs get $SHMQ_SLOT (from 1 to -j), $SHMQ_ID (the message's id) and $SHMQ_ATTEMPT.\n"
        "The first SIGINT or SIGTERM finishes the jobs that are running. A second one, or the end "
        "of --grace, kills them and hands their messages back.",
    .example = "shmq-work uploads --create -j 4 -- convert {} -resize 200 {.}.png\n"
               "shmq-work lines --filter 'stdbuf -oL tr a-z A-Z' --out shouts",
    .groups = {{"Stages", stage_options},
               {"Options", work_options},
               {NULL, supervision_options},
               {NULL, record_options},
               OPENING_GROUPS},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = work,
};
