/* shmq-create: makes a channel, or checks that the one there has the settings asked for. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/messages.h"
#include "common/settings.h"
#include "verbs/verbs.h"

static bool if_missing;

static struct short_text full_text(uint64_t mode)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%s", full_mode_name((shmq_full_mode)mode));
    return out;
}

static struct short_text lease_text(uint64_t ns)
{
    return ns == 0 ? (struct short_text){"none"} : time_text((int64_t)ns);
}

static struct short_text longest_text(uint64_t ns)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "up to %.20s", time_text((int64_t)ns).text);
    return out;
}

static uint64_t longest_retry_delay(const shmq_config *config)
{
    return (uint64_t)MAX(config->retry_delay_ns, config->retry_delay_max_ns);
}

/* The library allocates payload memory in whole blocks. */
static uint64_t in_blocks(uint64_t bytes)
{
    return (bytes + 63) / 64 * 64;
}

static int compare_configs(const char *name, const shmq_config *has, const shmq_config *wants)
{
    const struct setting fields[] = {
        {"capacity", has->capacity, wants->capacity, number_text},
        {"max-size", has->max_size, wants->max_size, number_text},
        {"memory", in_blocks(has->memory), in_blocks(wants->memory), number_text},
        {"full", has->full_mode, wants->full_mode, full_text},
        {"max-deliveries", has->max_deliveries, wants->max_deliveries, number_text},
        {"lease", (uint64_t)has->lease_ns, (uint64_t)wants->lease_ns, lease_text},
        {"retry-delay", (uint64_t)has->retry_delay_ns, (uint64_t)wants->retry_delay_ns, lease_text},
        {"retry-delay", longest_retry_delay(has), longest_retry_delay(wants), longest_text},
        {"max-delayed", has->max_delayed, wants->max_delayed, number_text},
        {"mode", has->mode, wants->mode, mode_text},
        {"group", has->group, wants->group, number_text},
        {"single-writer", has->flags & SHMQ_SINGLE_WRITER, SHMQ_SINGLE_WRITER, flag_text},
        {"single-reader", has->flags & SHMQ_SINGLE_READER, SHMQ_SINGLE_READER, flag_text},
        {"containers", has->flags & SHMQ_CONTAINERS, SHMQ_CONTAINERS, flag_text},
        {"writers", has->writers, wants->writers, number_text},
        {"spare-slots", has->spare_slots, wants->spare_slots, number_text},
        {"max-participants", has->max_participants, wants->max_participants, number_text},
        {"segment-format", has->format, wants->format, number_text},
    };
    int status = compare_settings(name, fields, sizeof fields / sizeof fields[0]);

    if (status != EXIT_SUCCESS)
        hint("settings are fixed at creation; \"shmq-rm %s\" makes way for a new channel", name);
    return status;
}

static int check_existing(const char *name, const shmq_config *wanted)
{
    shmq_status *existing;
    int rc = shmq_stat(name, 0, &existing);

    if (rc != SHMQ_OK)
        return exit_code_for(rc, name);

    int status = compare_configs(name, existing->config, wanted);
    shmq_status_free(existing);
    return status;
}

static int run_create(const struct operands *operands)
{
    const char *name = operands->values[0];
    shmq_config config = settings_config();
    int rc = shmq_create(name, &config);

    if (rc == SHMQ_EEXIST && if_missing)
        return check_existing(name, &config);

    int status = exit_code_for(rc, rc == SHMQ_ENOENT ? NULL : name);
    if (rc == SHMQ_EEXIST)
        hint("--if-missing accepts it, and \"shmq-rm %s\" removes it", name);
    return status;
}

static const struct verb_option options[] = {
    {"if-missing", NULL, "accept a channel that exists, unless a setting given here differs",
     set_flag, .target = &if_missing},
    {0},
};

const struct verb create_verb = {
    .name = "create",
    .summary = "make a channel",
    .usage = "NAME",
    .description =
        "Make a channel: a bounded queue of messages in the file shmq.NAME, under /dev/shm or "
        "$SHMQ_DIR. It outlives its "
        "processes. It does not outlive a reboot.\n"
        "NAME is 1 to 200 of A-Za-z0-9._- and does not start with . or -. Sizes are like 4096, 64k "
        "or 1M, and times like 250ms, 5s or 2m.",
    .example = "shmq-create jobs --capacity 10000 --max-size 64k --lease 30s",
    .groups = {{NULL, options}, {"Settings", settings_options}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_create,
};
