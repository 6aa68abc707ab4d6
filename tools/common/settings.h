/* The options that say how to make a channel, and how to open one that may not be there yet. */
#ifndef TOOLS_SETTINGS_H
#define TOOLS_SETTINGS_H

#include <shmq/call.h>

#include "common/messages.h"
#include "common/verb.h"
#include "os/deadline.h"

extern const struct verb_option settings_options[]; /* --capacity, --max-size, ... */
extern const struct verb_option opening_options[];  /* --create and --wait[=TIME] */

/* Both, for a verb's groups. */
#define OPENING_GROUPS                                                                             \
    {"Starting in any order", opening_options},                                                    \
    {                                                                                              \
        "Settings for --create", settings_options                                                  \
    }

/* For the table of a verb that sends or receives. The channels that it opens here follow it. */
extern int spin_choice; /* a shmq_spin */
#define SPIN_OPTION                                                                                \
    {                                                                                              \
        "spin", "adapt|never|always",                                                              \
            "when a wait spins: while that pays (adapt), never, or always, which takes a core",    \
            set_choice, .target = &spin_choice                                                     \
    }

/* Their setters, for other objects' options. */
const char *set_number32(const struct verb_option *option, const char *text); /* uint32_t */
const char *set_mode(const struct verb_option *option, const char *text);     /* uint32_t */
const char *set_group(const struct verb_option *option, const char *text);    /* uint32_t */
const char *set_wait(const struct verb_option *option, const char *text);     /* int64_t, ns */

/* What settings_options asked for, over the defaults. */
shmq_config settings_config(void);

/* As --full spells it. */
const char *full_mode_name(shmq_full_mode mode);

/* One setting of something that exists, beside what its option asked for. */
struct setting {
    const char *option;
    uint64_t has, wants;
    struct short_text (*show)(uint64_t value);
};

struct short_text mode_text(uint64_t mode);
struct short_text flag_text(uint64_t flag);

/* Report each setting that was given and differs, and return the exit code. */
int compare_settings(const char *name, const struct setting *settings, size_t count);

/*
 * Open a channel as OPENING_GROUPS asked. They report a failure, and return the exit code. Unless
 * they are given a time, they wait for ever for a lock that a stopped process holds.
 */
int open_writer(const char *name, shmq_cancel *cancel, shmq_writer **out);
int open_writer_with(const char *name, shmq_writer_options options, shmq_writer **out);
int open_client(const char *name, shmq_client_options options, shmq_client **out);
int open_reader(const char *name, shmq_cancel *cancel, shmq_reader **out);
int open_reader_within(const char *name, shmq_cancel *cancel, int64_t timeout_ns,
                       shmq_reader **out);

#endif
