/* The cases with the largest channels, and with very many: work must follow what is held. */
#include "cases/limits.h"
#include "case.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define PAYLOAD   "a message"
#define RECV_NS   (50 * MILLISECOND_NS)
#define LEASE_NS  (600 * SECOND_NS)
#define FLUSHES   5
#define MAX_STEPS 256 /* between two readings of the clock */

double steps_a_second(void (*step)(void *argument), void *argument)
{
    uint64_t steps = 0;
    int64_t start_ns = clock_now_ns(), took_ns;
    do {
        for (uint64_t more = MIN(steps / MAX_STEPS + 1, MAX_STEPS); more > 0; more--, steps++)
            step(argument);
        took_ns = clock_now_ns() - start_ns;
    } while (took_ns < trial.duration_ns);
    return (double)steps * SECOND_NS / (double)took_ns;
}

static shmq_writer *open_writer(void)
{
    shmq_writer *writer;
    require_shmq(shmq_writer_open(trial.name, NULL, &writer));
    return writer;
}

static shmq_reader *open_reader(void)
{
    shmq_reader *reader;
    require_shmq(shmq_reader_open(trial.name, NULL, &reader));
    return reader;
}

struct both_ends *open_both_ends(void)
{
    struct both_ends *ends = private_memory(sizeof *ends);
    *ends = (struct both_ends){open_writer(), open_reader(), false};
    return ends;
}

static void send_message(shmq_writer *writer)
{
    require_shmq(shmq_send(writer, PAYLOAD, sizeof PAYLOAD, SHMQ_FOREVER));
}

static shmq_msg lease(shmq_reader *reader)
{
    shmq_msg msg;
    require_shmq(shmq_recv(reader, &msg, SHMQ_FOREVER));
    if (msg.size != sizeof PAYLOAD || memcmp(msg.data, PAYLOAD, sizeof PAYLOAD) != 0)
        trial_fail("a message has the wrong bytes");
    return msg;
}

void pass_message(void *argument)
{
    struct both_ends *ends = argument;
    shmq_msg msg;
    send_message(ends->writer);
    do {
        msg = lease(ends->reader);
        require_shmq(shmq_ack(ends->reader, &msg));
        ends->saw_redelivery |= msg.deliveries > 1;
    } while (msg.deliveries > 1);
}

void hold_own_message(void)
{
    struct both_ends *ends = open_both_ends();
    send_message(ends->writer);
    lease(ends->reader);
}

/* Scaled twice, since making it takes longer than measuring it. */
static void create_large(uint64_t capacity, int64_t lease_ns)
{
    shmq_config config = SHMQ_CONFIG_INIT;
    config.capacity = MAX(scaled(scaled(capacity)), config.capacity);
    config.lease_ns = lease_ns;
    require_shmq(shmq_create(trial.name, &config));
    trial_detail("capacity", (double)config.capacity);
}

/* ---- Many die at once ---- */

struct deaths {
    atomic_uint ready;
    _Atomic int64_t redelivered_ns;
    _Atomic int64_t longest_call_ns;
};

static void write_once_and_idle(void *argument)
{
    struct deaths *deaths = argument;
    send_message(open_writer());
    deaths->ready++;
    pause();
}

static void hold_and_idle(void *argument)
{
    struct deaths *deaths = argument;
    hold_own_message();
    deaths->ready++;
    pause();
}

static void await_redelivery(void *argument)
{
    struct deaths *deaths = argument;
    shmq_reader *reader = open_reader();
    shmq_msg msg;
    int rc;
    deaths->ready++;
    do {
        int64_t start_ns = clock_now_ns();
        rc = shmq_recv(reader, &msg, RECV_NS);
        int64_t took_ns = clock_now_ns() - start_ns;
        deaths->longest_call_ns = MAX(deaths->longest_call_ns, took_ns);
    } while (rc == SHMQ_ETIMEDOUT);
    require_shmq(rc);
    deaths->redelivered_ns = clock_now_ns();
    if (msg.deliveries != 2)
        trial_fail("the message came back as delivery %u", (unsigned)msg.deliveries);
}

static double mass_death_ms(const void *unused)
{
    (void)unused;
    unsigned writers = scaled(200);
    pid_t *victims = private_memory((writers + 1) * sizeof *victims);
    struct deaths *deaths = shared_memory(sizeof *deaths);
    create_large(1 << 20, 0);
    for (unsigned i = 0; i < writers; i++)
        victims[i] = process_start(write_once_and_idle, deaths);
    await_count(&deaths->ready, writers);
    shmq_reader *reader = open_reader();
    for (unsigned i = 0; i < writers; i++) {
        shmq_msg msg = lease(reader);
        require_shmq(shmq_ack(reader, &msg));
    }
    victims[writers] = process_start(hold_and_idle, deaths);
    await_count(&deaths->ready, writers + 1);
    pid_t heir = process_start(await_redelivery, deaths);
    await_count(&deaths->ready, writers + 2);

    int64_t killed_ns = clock_now_ns();
    for (unsigned i = 0; i <= writers; i++)
        kill(victims[i], SIGKILL);
    for (unsigned i = 0; i <= writers; i++)
        process_kill(victims[i]);
    sleep_ns(2 *
             RECV_NS); /* so that the bystander comes while the heir recovers, if that is slow */
    shmq_writer *bystander;
    trial_detail("failed_opens", shmq_writer_open(trial.name, NULL, &bystander) != SHMQ_OK);
    process_finish(heir);
    trial_detail("longest_recv_ms", (double)deaths->longest_call_ns / MILLISECOND_NS);
    return (double)(deaths->redelivered_ns - killed_ns) / MILLISECOND_NS;
}

/* ---- Leases that may run out, a flush, and a survey ---- */

static double rate_beside_holders(const void *lease_ns)
{
    create_large(1 << 24, *(const int64_t *)lease_ns);
    struct both_ends *ends = open_both_ends();
    for (unsigned i = 0; i < scaled(250); i++) {
        send_message(ends->writer);
        lease(open_reader());
    }
    return steps_a_second(pass_message, ends);
}

static double flush_ms(const void *unused)
{
    (void)unused;
    create_large(1 << 24, 0);
    struct both_ends *ends = open_both_ends();
    int64_t start_ns = clock_now_ns();
    for (int i = 0; i < FLUSHES; i++) {
        pass_message(ends);
        require_shmq(shmq_flush(ends->writer, SHMQ_FOREVER));
    }
    return ms_since(start_ns) / FLUSHES;
}

static double survey_mib(const void *unused)
{
    (void)unused;
    shmq_config small = SHMQ_CONFIG_INIT;
    small.capacity = small.spare_slots = 8;
    small.max_size = small.memory = 4096;
    unsigned channels = scaled(10000);
    for (unsigned i = 0; i < channels; i++) {
        char name[SHMQ_NAME_MAX];
        snprintf(name, sizeof name, "%s-%u", trial.name, i);
        require_shmq(shmq_create(name, &small));
    }
    trial_detail("channels", channels);
    trial_detail("seconds",
                 command_seconds((const char *[]){beside_program("shmq"), "stat", NULL}, -1, -1));
    struct rusage usage;
    require(getrusage(RUSAGE_CHILDREN, &usage) == 0, "read a process's peak memory");
    return (double)usage.ru_maxrss / 1024;
}

const struct bench_case mass_death_case = {
    .name = "mass-death",
    .title = "Redelivery after 200 writers and a reader die together, capacity 1 M",
    .unit = "ms",
    .targets = {{AT_MOST, 250, .worst_round = true},
                {AT_MOST, 150, .detail = "longest_recv_ms", .worst_round = true},
                {AT_MOST, 0, .detail = "failed_opens", .worst_round = true}},
    .contenders = {{"shmq", mass_death_ms, NULL}},
};

const struct bench_case lease_time_case = {
    .name = "lease-time",
    .title = "One busy process beside 250 leases, capacity 16 M",
    .unit = "messages/s",
    .targets = {{AT_LEAST, 0.8, .against = {"no-lease-time"}}},
    .contenders = {{"lease-time", rate_beside_holders, &(const int64_t){LEASE_NS}},
                   {"no-lease-time", rate_beside_holders, &(const int64_t){0}}},
};

const struct bench_case flush_case = {
    .name = "flush",
    .title = "shmq_flush with nothing out, capacity 16 M",
    .unit = "ms",
    .targets = {{AT_MOST, .bound = 1}},
    .contenders = {{"shmq", flush_ms, NULL}},
};

const struct bench_case stat_memory_case = {
    .name = "stat-memory",
    .title = "The peak memory of shmq-stat on 10,000 small channels",
    .unit = "MiB",
    .targets = {{AT_MOST, .bound = 100}},
    .contenders = {{"shmq", survey_mib, NULL}},
};
