/* What the parts of shmq-stat share: a look at some channels, and the ways to show it. */
#ifndef TOOLS_STAT_H
#define TOOLS_STAT_H

#include <shmq/limit.h>
#include <shmq/stream.h>
#include <shmq/topic.h>

#include "common/kinds.h"

/* ---- survey.c ---- */

struct channel {
    char *name;
    int rc;
    char *error;         /* if rc is a failure */
    shmq_status *status; /* if it is not */
};

/* A topic, a limiter or a stream. */
struct pattern {
    enum kind kind;
    char *name;
    int rc;
    char *error; /* if rc is a failure; otherwise one of the next three */
    shmq_topic_status *topic;
    shmq_limiter_status *limiter;
    shmq_stream_status *stream;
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

/* Sets of kinds. */
#define KIND_BIT(kind) (1U << (kind))
#define EVERY_KIND     (KIND_BIT(KINDS) - 1)
#define CARRIER_KINDS  (KIND_BIT(KIND_CHANNEL) | KIND_BIT(KIND_STREAM)) /* they hold messages */

/* Look at names (a list that ends with NULL), or at all if it is empty. Returns an exit code. */
int take_survey(char **names, unsigned kinds, unsigned flags, struct survey *out);

/* Look also at those of the names that it lacks among these kinds. Returns an exit code. */
int extend_survey(struct survey *survey, char **names, unsigned kinds);

/* Whether it carries the replies to one client of shmq/call.h. Its client looks after it. */
bool is_reply_channel(const struct channel *channel);

/* They come and go with their clients, and rightly hold messages for as long as those are idle. */
void leave_out_reply_channels(struct survey *survey);

void free_survey(struct survey *survey);

/* Report why a channel could not be read, and return the exit code. */
int report_unreadable(const struct channel *channel);

/* Whether a name that a segment holds is valid. Only damage makes one that is not. */
bool is_plain_name(const char *name);

/* Put % for each byte that is not valid. No name has that, and it means nothing to a shell. */
void mask_damaged_name(char *name);

/* The width of a column that holds every name. */
int name_width(const struct survey *survey);

uint64_t count_alive(const shmq_status *status, shmq_role role);
uint64_t count_crashed(const shmq_status *status);
uint64_t count_blocked_writers(const shmq_status *status);
/* flags are the channel's or the stream's. */
bool is_stopped(uint32_t flags, const shmq_participant *participant);

/* The words of the text and the JSON. */
const char *state_name(shmq_state state);
const char *channel_state_name(const struct channel *channel);
const char *role_name(shmq_role role);
const char *waiting_name(shmq_waiting waiting);
const char *message_state_name(shmq_message_state state);

/* ---- diagnosis.c, problems.c and stream_problems.c ---- */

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
struct problems find_stream_problems(const struct pattern *stream);
void free_problems(struct problems *problems);

/* Both free the list. */
void print_problems(struct problems problems);
void print_problem_kinds(struct problems problems);

/* A subscription, as a sentence names it. */
struct subscription_label {
    char text[SHMQ_STREAM_SUBSCRIPTION_MAX + 32];
};

struct subscription_label subscription_label(const shmq_stream_subscription_info *s);

/* ---- stream.c ---- */

enum {
    ANY_WAITING = -1
};

/* Live ones. waiting is a shmq_waiting, or ANY_WAITING. */
uint64_t count_stream_participants(const shmq_stream_status *status, shmq_role role, int waiting);
/* Writers that wait for a subscription. */
uint64_t count_held_back(const shmq_stream_status *status);

/* The blocking subscription with most lag. If none has any, a blank one at the next message. */
shmq_stream_subscription_info slowest_subscription(const shmq_stream_status *status);

bool has_reader(const shmq_stream_subscription_info *s);
bool is_reader_stopped(const shmq_stream_status *status, const shmq_stream_subscription_info *s);
const char *stream_policy_name(shmq_stream_slow slow);
const char *reader_state_name(const shmq_stream_status *status,
                              const shmq_stream_subscription_info *s);

/* Both need a stream that could be read. A row is what follows the name in the list. */
void print_stream_row(const struct pattern *stream);
void print_stream_detail(const struct pattern *stream);

/* ---- patterns.c ---- */

/* Returns SHMQ_OK, also if it is unreadable; or SHMQ_ENOENT or SHMQ_EINVAL, with nothing added. */
int add_pattern(struct survey *survey, enum kind kind, const char *name, bool even_if_missing);
void free_patterns(struct survey *survey);

const char *policy_name(shmq_slow_policy policy);
const char *lifetime_name(shmq_lifetime lifetime);
const char *subscription_state_name(const shmq_subscription_info *s);

void print_pattern_list(const struct survey *survey);
void print_pattern_detail(const struct pattern *pattern);

/* ---- detail.c ---- */

/* Padded to at least width. */
void print_escaped(const void *data, size_t size, int width);
void print_participants(const shmq_participant *participants, size_t count, uint32_t flags);
void print_detail(const struct channel *channel, bool with_messages);

/* ---- latency.c ---- */

/* One line, unless nothing has been counted. */
void print_latency(const char *label, const shmq_latency *latency);
struct json_t *latency_json(const shmq_latency *latency);
void print_latency_metrics(const struct survey *survey);

/* ---- One file each ---- */

void print_list(const struct survey *survey);
void print_survey_json(const struct survey *survey);
void print_prometheus(const struct survey *survey);

struct limits {
    int64_t age_ns;
    uint64_t queued, dead;
    uint64_t least_readers;
    bool is_strict; /* any urgent problem is a breach */
};

/* Both return the exit code. */
int check_survey(const struct survey *survey, const struct limits *limits);
int watch(char **names, unsigned kinds, int64_t interval_ns);

#endif
