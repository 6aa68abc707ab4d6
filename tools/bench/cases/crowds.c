/* The cases with thousands of handles on one channel, topic or limiter. */
#include "case.h"
#include "cases/limits.h"

#include <bsd/stdlib.h>
#include <fcntl.h>
#include <shmq/limit.h>
#include <shmq/topic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <unistd.h>

#define KILL_SPREAD_NS (100 * MILLISECOND_NS)

enum {
    HANDLES_MAX = 4096,
    HANDLES_PER_PROCESS = 500, /* within the usual limit on descriptors */
    OPENS = 9,
};

/* One kind of object, which has the trial's name. Handles stay open until the process ends. */
struct kind {
    void (*create)(void);
    int (*open_idle)(void);
    void (*hold)(void); /* take something that the others must get back after a death */
    void *(*open_busy)(void);
    void (*step)(void *busy);
    bool (*has_it_back)(void *busy); /* asked after a step */
};

/* ---- A channel: the holder has a lease ---- */

static void create_channel(void)
{
    shmq_config config = SHMQ_CONFIG_INIT;
    config.max_participants = HANDLES_MAX;
    require_shmq(shmq_create(trial.name, &config));
}

static int open_idle_end(void)
{
    static unsigned opened;
    shmq_writer *writer;
    shmq_reader *reader;
    return (getpid() + opened++) % 2 ? shmq_writer_open(trial.name, NULL, &writer)
                                     : shmq_reader_open(trial.name, NULL, &reader);
}

static void *open_busy_ends(void)
{
    return open_both_ends();
}

static bool saw_redelivery(void *ends)
{
    return ((struct both_ends *)ends)->saw_redelivery;
}

static const struct kind channel = {create_channel, open_idle_end, hold_own_message,
                                    open_busy_ends, pass_message,  saw_redelivery};

/* ---- A topic: the holder has a subscription that is tied to it ---- */

struct publisher {
    shmq_topic *topic;
    shmq_publish_report report;
};

static void create_topic(void)
{
    require_shmq(shmq_topic_create(trial.name, NULL));
}

static int open_idle_topic(void)
{
    shmq_topic *topic;
    return shmq_topic_open(trial.name, NULL, &topic);
}

/* The channel keeps the latest events, so it needs no reader. */
static shmq_topic *subscribe(const char *suffix, shmq_lifetime lifetime)
{
    shmq_topic *topic;
    shmq_config config = SHMQ_CONFIG_INIT;
    shmq_subscribe_options options = SHMQ_SUBSCRIBE_OPTIONS_INIT;
    config.full_mode = SHMQ_FULL_DROP_OLDEST;
    options.create = &config;
    options.lifetime = lifetime;
    require_shmq(shmq_topic_open(trial.name, NULL, &topic));
    require_shmq(shmq_subscribe(topic, format_text("%s-%s", trial.name, suffix), &options));
    return topic;
}

static void hold_subscription(void)
{
    subscribe("tied", SHMQ_TIED);
}

static void *open_publisher(void)
{
    struct publisher *publisher = private_memory(sizeof *publisher);
    *publisher = (struct publisher){subscribe("durable", SHMQ_DURABLE), SHMQ_PUBLISH_REPORT_INIT};
    return publisher;
}

static void publish(void *argument)
{
    struct publisher *publisher = argument;
    require_shmq(shmq_publish(publisher->topic, "event", 5, &publisher->report, SHMQ_FOREVER));
}

static bool has_one_subscription(void *publisher)
{
    return ((struct publisher *)publisher)->report.delivered == 1;
}

static const struct kind topic = {create_topic,   open_idle_topic, hold_subscription,
                                  open_publisher, publish,         has_one_subscription};

/* ---- A semaphore: the holder has one of its two slots ---- */

static void create_semaphore(void)
{
    shmq_limiter_config config = SHMQ_LIMITER_CONFIG_INIT;
    config.slots = 2;
    config.max_participants = HANDLES_MAX;
    require_shmq(shmq_limiter_create(trial.name, &config));
}

static int open_idle_limiter(void)
{
    shmq_limiter *limiter;
    return shmq_limiter_open(trial.name, NULL, &limiter);
}

static void *open_semaphore(void)
{
    shmq_limiter *limiter;
    require_shmq(shmq_limiter_open(trial.name, NULL, &limiter));
    return limiter;
}

static void hold_slot(void)
{
    require_shmq(shmq_limiter_acquire(open_semaphore(), 1, SHMQ_FOREVER));
}

static void acquire_and_release(void *limiter)
{
    require_shmq(shmq_limiter_acquire(limiter, 1, SHMQ_FOREVER));
    require_shmq(shmq_limiter_release(limiter, 1));
}

static bool has_both_slots(void *limiter)
{
    return shmq_limiter_acquire(limiter, 2, SHMQ_NOWAIT) == SHMQ_OK;
}

static const struct kind semaphore = {create_semaphore, open_idle_limiter,   hold_slot,
                                      open_semaphore,   acquire_and_release, has_both_slots};

/* ---- One busy process beside idle handles ---- */

struct load {
    const struct kind *kind;
    unsigned handles;
};

struct crowd {
    const struct kind *kind;
    unsigned handles; /* for the next process to open */
    int gate[2];      /* a pipe whose end lets the openers go */
    atomic_uint ready, done, failed;
};

static struct crowd *create_crowd(const struct kind *kind)
{
    struct crowd *crowd = shared_memory(sizeof *crowd);
    crowd->kind = kind;
    kind->create();
    return crowd;
}

static void stand_idle(void *argument)
{
    struct crowd *crowd = argument;
    for (unsigned i = 0; i < crowd->handles; i++)
        require_shmq(crowd->kind->open_idle());
    crowd->ready++;
    pause();
}

static void hold(void *argument)
{
    struct crowd *crowd = argument;
    crowd->kind->hold();
    crowd->ready++;
    pause();
}

static pid_t start_and_await(void (*body)(void *), struct crowd *crowd)
{
    unsigned before = crowd->ready;
    pid_t pid = process_start(body, crowd);
    await_count(&crowd->ready, before + 1);
    return pid;
}

static double rate_beside_idle(const void *argument)
{
    const struct load *load = argument;
    const struct kind *kind = load->kind;
    struct crowd *crowd = create_crowd(kind);
    unsigned handles = load->handles ? scaled(load->handles) : 0;
    for (unsigned left = handles; left > 0; left -= crowd->handles) {
        crowd->handles = MIN(left, HANDLES_PER_PROCESS);
        start_and_await(stand_idle, crowd);
    }
    trial_detail("handles", handles);
    pid_t holder = start_and_await(hold, crowd);
    void *busy = kind->open_busy();
    double rate = steps_a_second(kind->step, busy);

    /* So that the kill falls anywhere between two looks for the dead. */
    for (int64_t until_ns = clock_now_ns() + arc4random_uniform(scaled(KILL_SPREAD_NS));
         clock_now_ns() < until_ns;)
        kind->step(busy);
    if (kind->has_it_back(busy))
        trial_fail("a live process lost what it held");
    int64_t start_ns = clock_now_ns();
    process_kill(holder);
    do
        kind->step(busy);
    while (!kind->has_it_back(busy));
    trial_detail("death_found_ms", ms_since(start_ns));

    start_ns = clock_now_ns();
    for (int i = 0; i < OPENS; i++)
        require_shmq(kind->open_idle());
    trial_detail("open_ms", ms_since(start_ns) / OPENS);
    return rate;
}

/* ---- Many open at once ---- */

static void open_on_cue(void *argument)
{
    struct crowd *crowd = argument;
    char byte;
    close(crowd->gate[1]);
    crowd->ready++;
    require(read(crowd->gate[0], &byte, 1) == 0, "wait for the others");
    crowd->failed += crowd->kind->open_idle() != SHMQ_OK;
    crowd->done++;
    pause();
}

static double failed_opens(const void *kind)
{
    struct crowd *crowd = create_crowd(kind);
    unsigned openers = scaled(1000);
    require(pipe(crowd->gate) == 0, "make a pipe");
    for (unsigned i = 0; i < openers; i++)
        process_start(open_on_cue, crowd);
    await_count(&crowd->ready, openers);
    int64_t start_ns = clock_now_ns();
    close(crowd->gate[1]);
    await_count(&crowd->done, openers);
    trial_detail("openers", openers);
    trial_detail("all_done_ms", ms_since(start_ns));
    return crowd->failed;
}

static double many_workers_seconds(const void *unused)
{
    (void)unused;
    unsigned workers = scaled(1024);
    int input = memfd_create("input", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC);
    require(input >= 0 && output >= 0 && fcntl(output, F_SETFL, O_APPEND) == 0, "make two files");
    for (unsigned i = 0; i < 4 * workers; i++)
        dprintf(input, "%u\n", i);
    off_t bytes = lseek(input, 0, SEEK_CUR);
    lseek(input, 0, SEEK_SET);

    const char *shmq = beside_program("shmq");
    setenv("SHMQ", shmq, 1);
    const char *argv[] = {shmq,       "run",
                          "--name",   trial.name,
                          "-j",       format_text("%u", workers),
                          "--worker", "exec \"$SHMQ\" recv \"$SHMQ_IN\"",
                          NULL};
    double seconds = command_seconds(argv, input, output);
    if (lseek(output, 0, SEEK_END) != bytes)
        trial_fail("the workers did not print each line once");
    trial_detail("workers", workers);
    return seconds;
}

#define IDLE_HANDLES_CASE(case_name, noun, kind)                                                   \
    {                                                                                              \
        .name = (case_name), .title = "One busy process beside 3,000 idle handles on a " noun,     \
        .unit = "steps/s",                                                                         \
        .targets = {{AT_LEAST, 0.8, .against = {"alone"}},                                         \
                    {AT_MOST, 5, .detail = "open_ms"},                                             \
                    {AT_MOST, 250, .detail = "death_found_ms", .worst_round = true}},              \
        .contenders = {{"3000-idle", rate_beside_idle, &(const struct load){&(kind), 3000}},       \
                       {"alone", rate_beside_idle, &(const struct load){&(kind), 0}}},             \
    }

#define OPENERS_CASE(case_name, noun, kind)                                                        \
    {                                                                                              \
        .name = (case_name), .title = "1,000 processes open a " noun " at once",                   \
        .unit = "failures", .targets = {{AT_MOST, 0, .worst_round = true}},                        \
        .contenders = {{"shmq", failed_opens, &(kind)}},                                           \
    }

const struct bench_case idle_handles_case = IDLE_HANDLES_CASE("idle-handles", "channel", channel);
const struct bench_case idle_handles_topic_case =
    IDLE_HANDLES_CASE("idle-handles-topic", "topic", topic);
const struct bench_case idle_handles_limiter_case =
    IDLE_HANDLES_CASE("idle-handles-limiter", "semaphore", semaphore);

const struct bench_case openers_case = OPENERS_CASE("openers", "channel", channel);
const struct bench_case openers_topic_case = OPENERS_CASE("openers-topic", "topic", topic);
const struct bench_case openers_limiter_case =
    OPENERS_CASE("openers-limiter", "semaphore", semaphore);

const struct bench_case many_workers_case = {
    .name = "many-workers",
    .title = "shmq-run -j 1024 --worker, from start to finish",
    .unit = "s",
    .targets = {{AT_MOST, 10, .worst_round = true}},
    .contenders = {{"shmq", many_workers_seconds, NULL}},
};
