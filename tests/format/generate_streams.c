/* Fills an empty /dev/shm with the streams that generate.sh keeps as fixtures. */
#include "generating.h"

#include <shmq/stream.h>
#include <sys/mman.h>

static shmq_stream_writer *create(const char *name, uint32_t flags)
{
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    shmq_stream_writer_options options = SHMQ_STREAM_WRITER_OPTIONS_INIT;
    shmq_stream_writer *w = NULL;

    config.flags = flags;
    config.capacity = 12;
    config.max_size = 1000;
    config.memory = 4096;
    config.max_subscriptions = 8;
    config.max_participants = 8;
    options.create = &config;
    check(shmq_stream_writer_open(name, &options, &w));
    return w;
}

/* The tag of message n is 1000 + n. */
static void send_numbered(shmq_stream_writer *w, int n, size_t size)
{
    unsigned char data[1000];

    fill_numbered(data, size, n);
    check(shmq_stream_send_tagged(w, data, size, 1000 + n, SHMQ_NOWAIT));
}

static shmq_stream_reader *reader_of(const char *name, const char *subscription,
                                     shmq_stream_slow slow)
{
    shmq_stream_subscribe_options how = {sizeof how, slow, SHMQ_STREAM_NEXT};
    shmq_stream_reader_options options = {sizeof options, .subscribe = &how};
    shmq_stream_reader *r = NULL;

    check(shmq_stream_reader_open(name, subscription, &options, &r));
    return r;
}

static shmq_msg take(shmq_stream_reader *r)
{
    shmq_msg msg;

    check(shmq_stream_recv(r, &msg, SHMQ_NOWAIT));
    return msg;
}

static void take_and_ack(shmq_stream_reader *r)
{
    shmq_msg msg = take(r);

    check(shmq_stream_ack(r, &msg));
}

/* Both rings wrap. It dies with a reservation, and with a reader of every kind. */
static void use_every_state(void)
{
    const size_t last_sizes[] = {0, 64, 65, 1000, 10}; /* of messages 21 to 25 */
    shmq_stream_writer *w = create("mixed", 0);
    shmq_stream_reader *block = reader_of("mixed", "block", SHMQ_STREAM_BLOCK);
    shmq_stream_reader *latest = reader_of("mixed", "latest", SHMQ_STREAM_LATEST);
    shmq_buffer buffer;

    shmq_stream_reader_close(reader_of("mixed", "skip", SHMQ_STREAM_SKIP));
    for (int n = 1; n <= 20; n++) {
        send_numbered(w, n, 300);
        take_and_ack(block);
    }
    take_and_ack(latest);
    reader_of("mixed", NULL, SHMQ_STREAM_BLOCK);
    for (int n = 21; n <= 25; n++)
        send_numbered(w, n, last_sizes[n - 21]);
    take(block);
    take(block);
    check(shmq_stream_reserve(w, 500, &buffer, SHMQ_NOWAIT));
}

static void die_in_a_send(const char *name, uint32_t flags)
{
    shmq_stream_writer *w = create(name, flags);

    check(shmq_stream_subscribe(name, "block", NULL));
    send_numbered(w, 1, 10);
    send_numbered(w, 2, 200);
    signal(SIGSEGV, die);
    shmq_stream_send(w, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
                     SHMQ_NOWAIT);
}

static void die_in_a_mutex(void)
{
    die_in_a_send("mutex-held", 0);
}

static void die_in_a_token_lock(void)
{
    die_in_a_send("token-held", SHMQ_CONTAINERS);
}

static void die_as_the_single_writer(void)
{
    die_in_a_send("single", SHMQ_SINGLE_WRITER);
}

static void make_ended(const char *name, int (*end)(const char *, const char *), const char *error)
{
    shmq_stream_writer *w = create(name, 0);

    check(shmq_stream_subscribe(name, "block", NULL));
    send_numbered(w, 1, 10);
    shmq_stream_writer_close(w);
    check(end(name, error));
}

int main(void)
{
    crash_after(use_every_state);
    crash_after(die_in_a_mutex);
    crash_after(die_in_a_token_lock);
    crash_after(die_as_the_single_writer);
    make_ended("completed", shmq_stream_complete, NULL);
    make_ended("failed", shmq_stream_complete, "out of input");
    make_ended("aborted", shmq_stream_abort, "called off");
    return 0;
}
