/* The cases that time what follows a SIGKILL. */
#include "case.h"
#include "process.h"
#include "traffic.h"
#include "trial.h"

#include <bsd/stdlib.h>
#include <shmq/shmq.h>
#include <stdatomic.h>
#include <unistd.h>

#define KILL_SPREAD_MS 100 /* so that kills fall anywhere between two looks for the dead */
#define KILLS_MAX      100 /* tries at killing a process while it holds a lock */

struct scene {
    const struct queue *queue;
    atomic_uint ready;
    _Atomic int64_t redelivered_ns;
};

static struct scene *set_scene(const struct load *load)
{
    struct scene *scene = shared_memory(sizeof *scene);
    scene->queue = queue_create(load, "crash");
    return scene;
}

static pid_t start_and_await(void (*body)(void *), struct scene *scene)
{
    unsigned before = scene->ready;
    pid_t pid = process_start(body, scene);
    while (scene->ready == before)
        process_tick();
    return pid;
}

static shmq_msg lease(struct end *reader)
{
    shmq_msg msg;
    require_shmq(shmq_recv(reader->handle, &msg, SHMQ_FOREVER));
    return msg;
}

static void hold_message(void *argument)
{
    struct scene *scene = argument;
    struct end reader;
    queue_open(scene->queue, false, 0, &reader);
    lease(&reader);
    scene->ready++;
    pause();
}

static void await_message(void *argument)
{
    struct scene *scene = argument;
    struct end reader;
    queue_open(scene->queue, false, 0, &reader);
    scene->ready++;
    shmq_msg msg = lease(&reader);
    scene->redelivered_ns = clock_now_ns();
    payload_check(&reader, msg.data, msg.size);
    if (msg.deliveries != 2)
        trial_fail("the message came back as delivery %u", (unsigned)msg.deliveries);
}

static double redelivery_ms(const void *load)
{
    struct scene *scene = set_scene(load);
    struct end writer;
    queue_open(scene->queue, true, 0, &writer);
    channel_transport.send(&writer);
    pid_t holder = start_and_await(hold_message, scene);
    pid_t heir = start_and_await(await_message, scene);

    sleep_ns(arc4random_uniform(KILL_SPREAD_MS * MILLISECOND_NS));
    int64_t killed_ns = clock_now_ns();
    process_kill(holder);
    process_finish(heir);
    return (double)(scene->redelivered_ns - killed_ns) / MILLISECOND_NS;
}

static void stand_by(void *argument)
{
    struct scene *scene = argument;
    struct end reader;
    queue_open(scene->queue, false, 0, &reader);
    scene->ready++;
    pause();
}

/* Hold one message, and keep the channel full and both its locks busy. */
static void churn(void *argument)
{
    struct scene *scene = argument;
    struct end reader, writer;
    queue_open(scene->queue, false, 0, &reader);
    queue_open(scene->queue, true, 0, &writer);
    size_t size = payload_fill(&writer, writer.buffer);
    while (shmq_send(writer.handle, writer.buffer, size, SHMQ_NOWAIT) == SHMQ_OK)
        continue;
    /* Ack what an earlier victim left, which would in the end become a dead letter. */
    for (shmq_msg msg = lease(&reader); msg.deliveries > 1; msg = lease(&reader))
        require_shmq(shmq_ack(reader.handle, &msg));
    scene->ready++;
    for (;;) {
        shmq_msg msg = lease(&reader);
        require_shmq(shmq_ack(reader.handle, &msg));
        channel_transport.send(&writer);
    }
}

/* The dearest recovery: the channel is full, and the victim died with a lease and a lock. */
static double recovery_us(const void *load)
{
    struct scene *scene = set_scene(load);
    /* The victim's two handles make up the number. */
    unsigned bystanders = scene->queue->load.readers + scene->queue->load.writers - 2;
    for (unsigned i = 0; i < bystanders; i++)
        process_start(stand_by, scene);
    while (scene->ready < bystanders)
        process_tick();

    for (int kills = 0; kills < KILLS_MAX; kills++) {
        process_kill(start_and_await(churn, scene));
        shmq_drain_report report = SHMQ_DRAIN_REPORT_INIT;
        int64_t start_ns = clock_now_ns();
        require_shmq(shmq_drain(scene->queue->name, NULL, &report));
        int64_t took_ns = clock_now_ns() - start_ns;
        if (report.requeued == 0)
            trial_fail("the drain did not requeue the victim's message");
        if (report.locks_repaired > 0)
            return (double)took_ns / 1e3;
    }
    trial_fail("none of %d kills caught the victim with a lock", KILLS_MAX);
}

const struct bench_case redelivery_case = {
    .name = "redelivery",
    .title = "From a reader's SIGKILL to a waiting reader's receive",
    .unit = "ms",
    .targets = {{AT_MOST, 250, .worst_round = true}},
    .contenders = {PEER("shmq", redelivery_ms, .size = 64)},
};

/* "No worse than linear": each bound is the ratio of the two sizes. */
const struct bench_case recovery_case = {
    .name = "recovery",
    .title = "Repair of a full channel, capacity 1 k to 1 M",
    .unit = "us",
    .targets = {{AT_MOST, 1024, .against = {"capacity-1k"}}},
    .contenders = {VARIANT("capacity-1m", recovery_us, .size = 64, .depth = 1 << 20),
                   VARIANT("capacity-1k", recovery_us, .size = 64, .depth = 1 << 10)},
};

const struct bench_case recovery_participants_case = {
    .name = "recovery-participants",
    .title = "Repair of a full channel, 2 to 200 participants",
    .unit = "us",
    .targets = {{AT_MOST, 100, .against = {"2-attached"}}},
    .contenders = {VARIANT("200-attached", recovery_us, .size = 64, .depth = 1 << 10,
                           .readers = 199),
                   VARIANT("2-attached", recovery_us, .size = 64, .depth = 1 << 10)},
};
