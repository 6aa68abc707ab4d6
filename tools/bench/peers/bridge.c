/*
 * Messages into and out of a Redis stream or list, through shmq-bridge or by a bare client that
 * pipelines 64 at a time. The bridge's time includes its start and the channel's producer or
 * worker.
 */
#include "cases/bridge.h"

#include "peers/redis.h"
#include "process.h"

#include <shmq/shmq.h>
#include <string.h>
#include <sys/param.h>

enum {
    BATCH = 64,
    NS_PER_MESSAGE = 2000, /* roughly, with one more for each byte */
    STREAM_BYTES_MAX = 256 << 20,
};

struct run {
    bool is_list;
    size_t size;
    size_t count; /* a multiple of BATCH */
    uint64_t *payload;
    const char *url;
    redisContext *redis;
};

static struct run begin(const struct crossing *crossing)
{
    size_t count = MIN((size_t)trial.duration_ns / (NS_PER_MESSAGE + crossing->size),
                       STREAM_BYTES_MAX / crossing->size);
    process_confine(0, 2);
    const char *path = redis_server_start();
    return (struct run){
        .is_list = crossing->from_list,
        .size = crossing->size,
        .count = (count / BATCH + 1) * BATCH,
        .payload = private_memory(crossing->size),
        .url = format_text("unix://%s", path),
        .redis = connect_to_server(path),
    };
}

static const void *fill(const struct run *run, size_t number)
{
    for (size_t i = 0; i < run->size / sizeof *run->payload; i++)
        run->payload[i] = number + i;
    return run->payload;
}

static void check(const struct run *run, size_t number, const void *data, size_t size)
{
    if (size != run->size || memcmp(data, fill(run, number), size) != 0)
        trial_fail("message %zu is not what was sent", number);
}

static double rate_since(const struct run *run, int64_t start_ns)
{
    return (double)run->count * SECOND_NS / (double)(clock_now_ns() - start_ns);
}

static void push_bare(const struct run *run)
{
    for (size_t number = 0; number < run->count;) {
        for (size_t i = 0; i < BATCH; i++)
            redisAppendCommand(run->redis, run->is_list ? "LPUSH s %b" : "XADD s * data %b",
                               fill(run, number++), run->size);
        for (size_t i = 0; i < BATCH; i++)
            freeReplyObject(next_reply(run->redis));
    }
}

static void push_bridged(const struct run *run)
{
    const char *argv[] = {beside_program("shmq-bridge"), "push", trial.name, run->url, "s",
                          "--max-backlog=1000000000",    NULL};
    shmq_writer *writer;
    require_shmq(shmq_writer_open(trial.name, NULL, &writer));
    pid_t bridge = command_start(argv, -1, -1);
    for (size_t number = 0; number < run->count; number++)
        require_shmq(shmq_send(writer, fill(run, number), run->size, SHMQ_FOREVER));
    require_shmq(shmq_writer_complete(writer, NULL));
    shmq_writer_close(writer);
    process_finish(bridge);
}

/* One batch's ack travels with the request for the next, so a batch costs one exchange. */
static void pull_bare(const struct run *run)
{
    for (size_t number = 0; number < run->count;) {
        redisAppendCommand(run->redis, "XREADGROUP GROUP g c COUNT %d STREAMS s >", BATCH);
        if (number > 0)
            freeReplyObject(next_reply(run->redis)); /* XACK */
        redisReply *streams = next_reply(run->redis);
        if (streams->type != REDIS_REPLY_ARRAY)
            trial_fail("the stream ends at message %zu", number);
        const redisReply *entries = streams->element[0]->element[1];
        for (size_t i = 0; i < entries->elements; i++) {
            const redisReply *value = entries->element[i]->element[1]->element[1];
            check(run, number++, value->str, value->len);
        }
        append_with_ids(run->redis, (const char * [BATCH + 3]){"XACK", "s", "g"}, 3, entries);
        freeReplyObject(streams);
    }
    freeReplyObject(next_reply(run->redis));
}

/* The reliable queue of Redis's manual. One batch's removals travel with the next one's moves. */
static void pull_list_bare(const struct run *run)
{
    for (size_t number = 0; number < run->count;) {
        for (size_t i = 0; i < BATCH; i++)
            redisAppendCommand(run->redis, "LMOVE s taken RIGHT LEFT");
        for (size_t i = 0; i < BATCH && number > 0; i++)
            freeReplyObject(next_reply(run->redis)); /* LREM */
        for (size_t i = 0; i < BATCH; i++) {
            redisReply *item = next_reply(run->redis);
            check(run, number++, item->str, item->len);
            redisAppendCommand(run->redis, "LREM taken -1 %b", item->str, item->len);
            freeReplyObject(item);
        }
    }
    for (size_t i = 0; i < BATCH; i++)
        freeReplyObject(next_reply(run->redis));
}

static bool any_is_pending(const struct run *run)
{
    redisAppendCommand(run->redis, run->is_list ? "XPENDING s:pending shmq-list" : "XPENDING s g");
    redisReply *summary = next_reply(run->redis);
    bool any = summary->element[0]->integer > 0;
    freeReplyObject(summary);
    return any;
}

static void pull_bridged(const struct run *run)
{
    const char *argv[] = {beside_program("shmq-bridge"),         "pull", run->url, "s", trial.name,
                          run->is_list ? "--list" : "--group=g", NULL};
    shmq_reader *reader;
    require_shmq(shmq_reader_open(trial.name, NULL, &reader));
    pid_t bridge = command_start(argv, -1, -1);
    for (size_t number = 0; number < run->count; number++) {
        shmq_msg msg;
        require_shmq(shmq_recv(reader, &msg, SHMQ_FOREVER));
        check(run, number, msg.data, msg.size);
        require_shmq(shmq_ack(reader, &msg));
    }
    shmq_reader_close(reader);
    while (any_is_pending(run))
        process_tick();
    process_kill(bridge);
}

static void create_group(const struct run *run)
{
    redisAppendCommand(run->redis, "XGROUP CREATE s g 0");
    freeReplyObject(next_reply(run->redis));
}

static double measure_push(const struct crossing *crossing)
{
    struct run run = begin(crossing);
    require_shmq(shmq_create(trial.name, NULL));
    int64_t start_ns = clock_now_ns();
    (crossing->bridged ? push_bridged : push_bare)(&run);
    double rate = rate_since(&run, start_ns);

    create_group(&run);
    pull_bare(&run); /* checks every byte */
    redisFree(run.redis);
    return rate;
}

static double measure_pull(const struct crossing *crossing)
{
    struct run run = begin(crossing);
    require_shmq(shmq_create(trial.name, NULL));
    push_bare(&run);
    if (!run.is_list)
        create_group(&run);

    int64_t start_ns = clock_now_ns();
    if (crossing->bridged)
        pull_bridged(&run);
    else
        (run.is_list ? pull_list_bare : pull_bare)(&run);
    double rate = rate_since(&run, start_ns);
    redisFree(run.redis);
    return rate;
}

const struct crossings module_crossings = {measure_push, measure_pull};
