/* What the parts of shmq-stat share: a look at some channels, and the ways to show it. */
#ifndef TOOLS_STAT_H
#define TOOLS_STAT_H

#include <shmq/limit.h>
#include <shmq/topic.h>

#include "common/kinds.h"

/* ---- survey.c ---- */

struct channel {
    char *name;
    int rc;
    char *error;         /* if rc is a failure */
    shmq_status *status; /* if it is not */
};

/* A topic or a limiter. */
struct pattern {
    enum kind kind;
    char *name;
    int rc;
    char *error; /* if rc is a failure; otherwise one of the next two */
    shmq_topic_status *topic;
    shmq_limiter_status *limiter;
};

struct survey {
    struct channel *channels;
    size_t count;
    struct pattern *patterns;
    size_t pattern_count;
    bool named; /* the channels were asked for by name */
    unsigned flags;
    int64_t taken_ns;
};

/* Look at names (a list that ends with NULL), or at all if it is empty. Returns an exit code. */
int take_survey(char **names, enum kind kind, unsigned flags, struct survey *out);
void free_survey(struct survey *survey);

/* Report why a channel could not be read, and return the exit code. */
int report_unreadable(const struct channel *channel);

/* The width of a column that holds every name. */
int name_width(const struct survey *survey);

uint64_t count_alive(const shmq_status *status, shmq_role role);
uint64_t count_crashed(const shmq_status *status);
uint64_t count_blocked_writers(const shmq_status *status);
bool is_stopped(const shmq_status *status, const shmq_participant *participant);

/* The words of the text and the JSON. */
const char *state_name(shmq_state state);
const char *channel_state_name(const struct channel *channel);
const char *role_name(shmq_role role);
const char *waiting_name(shmq_waiting waiting);
const char *message_state_name(shmq_message_state state);

/* ---- problems.c ---- */

enum {
    STEPS_MAX = 3
};

struct problem {
    const char *kind; /* a fixed word, such as "crashed" */
    bool urgent;      /* it will not pass by itself */
    char *text;       /* may hold users' bytes */
    struct step {
        char *command;
        const char *effect;
    } steps[STEPS_MAX];
    size_t step_count;
};

struct problems {
    struct problem *items; /* causes before their effects */
    size_t count;
};

struct problems find_problems(const struct channel *channel);
void free_problems(struct problems *problems);

/* ---- patterns.c ---- */

/* Returns SHMQ_OK, also if it is unreadable; or SHMQ_ENOENT or SHMQ_EINVAL, with nothing added. */
int add_pattern(struct survey *survey, enum kind kind, const char *name);
void free_patterns(struct survey *survey);

/* Returns the exit code. */
int report_unreadable_patterns(const struct survey *survey);

const char *policy_name(shmq_slow_policy policy);
const char *lifetime_name(shmq_lifetime lifetime);
const char *subscription_state_name(const shmq_subscription_info *s);

void print_pattern_list(const struct survey *survey);
void print_pattern_detail(const struct pattern *pattern);

/* ---- detail.c ---- */

/* Padded to at least width. */
void print_escaped(const void *data, size_t size, int width);
void print_detail(const struct channel *channel, bool with_messages);

/* ---- One file each ---- */

void print_list(const struct survey *survey);
void print_survey_json(const struct survey *survey);
void print_prometheus(const struct survey *survey);

struct limits {
    int64_t age_ns;
    uint64_t queued, dead;
};

/* Both return the exit code. */
int check_survey(const struct survey *survey, const struct limits *limits);
int watch(char **names, int64_t interval_ns);

#endif
