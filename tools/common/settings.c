/* The options that say how to make a channel, and how to open one that may not be there yet. */
#include "common/settings.h"

#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/kinds.h"
#include "common/messages.h"
#include "common/values.h"

#define SLOTS_MAX  (1 << 24)
#define MEMORY_MAX (128ULL << 30)

static shmq_config config = SHMQ_CONFIG_INIT;
int spin_choice;

static bool create;
static int64_t wait_ns = SHMQ_NOWAIT;

const char *set_number32(const struct verb_option *option, const char *text)
{
    uint64_t value = 0;
    struct verb_option wide = *option;

    wide.target = &value;
    const char *expected = set_number(&wide, text);
    *(uint32_t *)option->target = (uint32_t)value;
    return expected;
}

const char *set_mode(const struct verb_option *option, const char *text)
{
    unsigned long mode = strtoul(text, NULL, 8);

    if (text[0] == '\0' || text[strspn(text, "01234567")] != '\0' || mode > 0777)
        return "permissions in octal, such as 0660";
    *(uint32_t *)option->target = (uint32_t)mode;
    return NULL;
}

const char *set_group(const struct verb_option *option, const char *text)
{
    const struct group *group = getgrnam(text);
    uint64_t id = group != NULL ? group->gr_gid : 0;

    if (group == NULL && (!parse_number(text, &id) || id >= SHMQ_OWN_GROUP))
        return "the name or number of a group on this machine";
    *(uint32_t *)option->target = (uint32_t)id;
    return NULL;
}

const char *set_wait(const struct verb_option *option, const char *text)
{
    *(int64_t *)option->target = SHMQ_FOREVER;
    return text == NULL ? NULL : set_time(option, text);
}

static const char *set_retry_delay(const struct verb_option *option, const char *text)
{
    shmq_config *target = option->target;
    const char *dots = strstr(text, "..");
    char *first = must(strndup(text, dots != NULL ? (size_t)(dots - text) : strlen(text)));
    bool is_valid = parse_time(first, &target->retry_delay_ns);

    free(first);
    target->retry_delay_max_ns = 0;
    if (is_valid && dots != NULL)
        is_valid = parse_time(dots + 2, &target->retry_delay_max_ns) &&
                   target->retry_delay_ns > 0 &&
                   target->retry_delay_ns <= target->retry_delay_max_ns;
    return is_valid ? NULL : "a time such as 5s, or a rising range such as 100ms..1m";
}

static bool single_writer, single_reader, containers;
static int full_mode;

const struct verb_option settings_options[] = {
    {"capacity", "N", "how many messages may be queued (1024); at 0 a send waits for a reader",
     set_number, &config.capacity, .max = SLOTS_MAX},
    {"max-size", "SIZE", "the largest message (1M, or --memory if that is less)", set_size,
     &config.max_size, .min = 1, .max = 1 << 30},
    {"memory", "SIZE", "the budget for payloads, allocated now (4 x max-size, at least 4M)",
     set_size, &config.memory, .min = 1, .max = MEMORY_MAX},
    {"full", "wait|drop-write|drop-newest|drop-oldest",
     "what a send does when there is no room (wait)", set_choice, .target = &full_mode},
    {"max-deliveries", "N", "a message that fails N times becomes a dead letter (5); 0: never",
     set_number32, &config.max_deliveries, .max = 65535},
    {"lease", "TIME", "take a message back from a reader that holds it this long (never)", set_time,
     .target = &config.lease_ns},
    {"retry-delay", "TIME[..MAX]",
     "how long a message that failed waits; it doubles with each failure, up to MAX (0)",
     set_retry_delay, .target = &config},
    {"max-delayed", "N", "room beyond capacity for messages sent with a delay (spare-slots)",
     set_number32, &config.max_delayed, .min = 1, .max = SLOTS_MAX},
    {"mode", "OCTAL", "file permissions, whatever the umask (0600)", set_mode,
     .target = &config.mode},
    {"group", "GROUP", "the group that --mode speaks of (your own)", set_group,
     .target = &config.group},
    {"single-writer", NULL, "refuse a second live writer", set_flag, .target = &single_writer},
    {"single-reader", NULL, "refuse a second live reader", set_flag, .target = &single_reader},
    {"containers", NULL, "let processes of different PID namespaces share it", set_flag,
     .target = &containers},
    {"writers", "N", "complete it once N writers have finished cleanly", set_number32,
     &config.writers, .max = UINT32_MAX},
    {"spare-slots", "N",
     "room beyond capacity for reserved, leased and dead messages (capacity / 8, at least 1024)",
     set_number32, &config.spare_slots, .min = 1, .max = SLOTS_MAX},
    {"max-participants", "N", "how many readers and writers may be attached at once (256)",
     set_number32, &config.max_participants, .min = 1, .max = 4096},
    {"segment-format", "N", "1 lets programs of shmq 0.1 attach, during an upgrade (the newest)",
     set_number32, &config.format, .min = 1, .max = UINT32_MAX},
    {0},
};

const struct verb_option opening_options[] = {
    {"create", NULL, "create the channel if it is missing; one that exists is used as it is",
     set_flag, .target = &create},
    {"wait", "[TIME]", "wait for the channel to be created", set_wait, .target = &wait_ns},
    {0},
};

shmq_config settings_config(void)
{
    shmq_config out = config;

    out.full_mode = (shmq_full_mode)full_mode;
    out.flags = (single_writer ? SHMQ_SINGLE_WRITER : 0) |
                (single_reader ? SHMQ_SINGLE_READER : 0) | (containers ? SHMQ_CONTAINERS : 0);
    if (option_given("memory") && !option_given("max-size") && out.memory < out.max_size)
        out.max_size = out.memory;
    return out;
}

const char *full_mode_name(shmq_full_mode mode)
{
    static const char *const names[] = {"wait", "drop-write", "drop-newest", "drop-oldest"};

    return mode <= SHMQ_FULL_DROP_OLDEST ? names[mode] : "unknown";
}

static int refuse_idle_settings(void)
{
    const char *setting = first_option_given(settings_options);

    if (setting != NULL && !create)
        return usage_error("--%s is a setting for a new channel, so it needs --create", setting);
    return EXIT_SUCCESS;
}

static int exit_code_for_open(int rc, const char *name)
{
    if (rc != SHMQ_ENOENT)
        return exit_code_for(rc, name);
    int status = exit_code_for(rc, NULL);
    if (!hint_at_other_kind(name, KIND_CHANNEL))
        hint("--create makes it, --wait waits for it, and \"shmq-stat\" lists the channels");
    return status;
}

int open_writer(const char *name, shmq_cancel *cancel, shmq_writer **out)
{
    shmq_writer_options options = {sizeof options, .cancel = cancel};

    return open_writer_with(name, options, out);
}

int open_writer_with(const char *name, shmq_writer_options options, shmq_writer **out)
{
    shmq_config settings = settings_config();

    if (refuse_idle_settings() != EXIT_SUCCESS)
        return EXIT_USAGE;
    options.create = create ? &settings : NULL;
    options.spin = (uint32_t)spin_choice;
    options.wait_ns = wait_ns;
    if (options.lock_wait_ns == 0)
        options.lock_wait_ns = SHMQ_FOREVER;
    return exit_code_for_open(shmq_writer_open(name, &options, out), name);
}

int open_client(const char *name, shmq_client_options options, shmq_client **out)
{
    shmq_config settings = settings_config();

    if (refuse_idle_settings() != EXIT_SUCCESS)
        return EXIT_USAGE;
    options.create = create ? &settings : NULL;
    options.wait_ns = wait_ns;
    return exit_code_for_open(shmq_client_open(name, &options, out), name);
}

int open_reader(const char *name, shmq_cancel *cancel, shmq_reader **out)
{
    return open_reader_within(name, cancel, SHMQ_FOREVER, out);
}

int open_reader_within(const char *name, shmq_cancel *cancel, int64_t timeout_ns, shmq_reader **out)
{
    shmq_config settings = settings_config();
    shmq_reader_options options = {sizeof options,
                                   .spin = (uint32_t)spin_choice,
                                   .create = create ? &settings : NULL,
                                   .wait_ns = wait_ns,
                                   .cancel = cancel,
                                   .lock_wait_ns = lock_wait_for(timeout_ns)};

    if (refuse_idle_settings() != EXIT_SUCCESS)
        return EXIT_USAGE;
    return exit_code_for_open(shmq_reader_open(name, &options, out), name);
}

struct short_text mode_text(uint64_t mode)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%04" PRIo64, mode);
    return out;
}

struct short_text flag_text(uint64_t flag)
{
    return flag != 0 ? (struct short_text){"on"} : (struct short_text){"off"};
}

int compare_settings(const char *name, const struct setting *settings, size_t count)
{
    int status = EXIT_SUCCESS;

    for (const struct setting *s = settings; s < settings + count; s++) {
        if (!option_given(s->option) || s->has == s->wants)
            continue;
        report("cannot use \"%s\" as it is: its %s is %s, not %s", name, s->option,
               s->show(s->has).text, s->show(s->wants).text);
        status = EXIT_FAILURE;
    }
    return status;
}
