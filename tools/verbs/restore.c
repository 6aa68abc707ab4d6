/* shmq-restore: makes a channel or a stream from a saved file, with any settings changed. */
#include <shmq/save.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/settings.h"
#include "verbs/verbs.h"

static uint32_t max_subscriptions;
static const char *misplaced; /* an option that the file's kind does not have */

#define OVERRIDE(option, field)                                                                    \
    if (option_given(option))                                                                      \
    saved->field = given.field

/* max-size follows a lower memory, and memory a higher max-size, as they do at creation. */
static void reconcile(uint64_t *memory, uint64_t *max_size)
{
    if (*memory < *max_size && !option_given("memory"))
        *memory = 0;
    else if (*memory < *max_size && !option_given("max-size"))
        *max_size = *memory;
}

static int adjust_channel(void *context, shmq_config *saved)
{
    shmq_config given = settings_config();

    (void)context;
    OVERRIDE("capacity", capacity);
    OVERRIDE("max-size", max_size);
    OVERRIDE("memory", memory);
    OVERRIDE("full", full_mode);
    OVERRIDE("max-deliveries", max_deliveries);
    OVERRIDE("lease", lease_ns);
    OVERRIDE("retry-delay", retry_delay_ns);
    OVERRIDE("retry-delay", retry_delay_max_ns);
    OVERRIDE("max-delayed", max_delayed);
    OVERRIDE("mode", mode);
    OVERRIDE("group", group);
    OVERRIDE("writers", writers);
    OVERRIDE("spare-slots", spare_slots);
    OVERRIDE("max-participants", max_participants);
    OVERRIDE("segment-format", format);
    saved->flags |= given.flags;
    reconcile(&saved->memory, &saved->max_size);
    misplaced = max_subscriptions ? "max-subscriptions" : NULL;
    return misplaced != NULL ? SHMQ_EINVAL : SHMQ_OK;
}

static int adjust_stream(void *context, shmq_stream_config *saved)
{
    static const char *const for_channels[] = {
        "full",    "max-deliveries", "lease",       "retry-delay",    "max-delayed",
        "writers", "single-reader",  "spare-slots", "segment-format", NULL};
    shmq_config given = settings_config();

    (void)context;
    OVERRIDE("capacity", capacity);
    OVERRIDE("max-size", max_size);
    OVERRIDE("memory", memory);
    OVERRIDE("mode", mode);
    OVERRIDE("group", group);
    OVERRIDE("max-participants", max_participants);
    if (max_subscriptions)
        saved->max_subscriptions = max_subscriptions;
    saved->flags |= given.flags;
    reconcile(&saved->memory, &saved->max_size);
    for (const char *const *option = for_channels; *option != NULL; option++)
        if (option_given(*option))
            misplaced = *option;
    return misplaced != NULL ? SHMQ_EINVAL : SHMQ_OK;
}

static int run_restore(const struct operands *operands)
{
    const char *name = operands->values[0];
    shmq_restore_options options = {sizeof options, .adjust_channel = adjust_channel,
                                    .adjust_stream = adjust_stream};

    if (isatty(STDIN_FILENO))
        return usage_error("expected the saved file on stdin");

    int rc = shmq_restore(name, STDIN_FILENO, &options);
    if (misplaced != NULL)
        return usage_error("--%s is not a setting of the kind that the file holds", misplaced);

    int status = exit_code_for(rc, NULL);
    if (rc == SHMQ_EEXIST)
        hint("restore it under another name, or first save the one that is there to a file, with "
             "--remove");
    return status;
}

static const struct verb_option stream_options[] = {
    {"max-subscriptions", "N", "for a stream: how many subscriptions it may have", set_number32,
     &max_subscriptions, .min = 1, .max = 4096},
    {0},
};

const struct verb restore_verb = {
    .name = "restore",
    .summary = "make a channel or a stream from a saved file",
    .usage = "NAME",
    .description =
        "Make the channel or the stream that shmq-save wrote, from stdin. It appears whole or not "
        "at all: a short or damaged file, or settings that cannot hold it, restore nothing.\n"
        "Each setting is as it was saved unless it is given here, so the defaults in brackets do "
        "not apply. The format is the newest. Messages that were leased are delivered again, and "
        "delays go on from where they stood.",
    .example = "shmq-save jobs --remove | shmq-restore more-jobs --capacity 100000",
    .groups = {{"Settings", settings_options}, {NULL, stream_options}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_restore,
};
