/* With nobody waiting, a message costs no system call and no allocation. */
#include "stream/support.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    ROUNDS = 20000
};

static size_t allocations;

#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(const volatile void *memory, size_t size);
void __sanitizer_malloc_hook(const volatile void *memory, size_t size)
{
    allocations++;
}
#else
#define COUNT_CALLS(name, real, parameters, arguments)                                             \
    void *real parameters;                                                                         \
    void *name parameters;                                                                         \
    void *name parameters                                                                          \
    {                                                                                              \
        allocations++;                                                                             \
        return real arguments;                                                                     \
    }
COUNT_CALLS(malloc, __libc_malloc, (size_t size), (size))
COUNT_CALLS(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
COUNT_CALLS(realloc, __libc_realloc, (void *old, size_t size), (old, size))
COUNT_CALLS(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))
#endif

/* Small and large messages, by every way of sending, receiving and acking. */
static void pass_messages(struct ends c)
{
    static const char data[4096];
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = round % 2 ? 64 : sizeof data;
        shmq_item items[] = {{.data = data, .size = size}, {.data = data, .size = 64}};
        shmq_buffer buffer;
        shmq_msg msgs[3];
        size_t count;
        assert_ok(shmq_send(c.w, data, size, SHMQ_FOREVER));
        assert_ok(shmq_send_batch(c.w, items, COUNT_OF(items), NULL, PATIENCE));
        assert_ok(shmq_reserve(c.w, size, &buffer, SHMQ_FOREVER));
        assert_ok(shmq_commit(c.w, &buffer, SHMQ_FOREVER));
        assert_ok(shmq_recv(c.r, msgs, PATIENCE));
        assert_ok(shmq_ack(c.r, msgs));
        assert_ok(shmq_recv_batch(c.r, msgs, COUNT_OF(msgs), &count, SHMQ_FOREVER));
        assert_ok(shmq_ack_batch(c.r, msgs, count));
        assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, msgs, SHMQ_NOWAIT));
    }
}

/* The same through a stream, whose small ring the writer goes round many times. */
static void pass_stream_messages(struct stream_ends s, shmq_stream_reader *skipping)
{
    static const char data[4096];
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = round % 2 ? 64 : sizeof data;
        shmq_buffer buffer;
        shmq_msg msgs[3];
        size_t count;
        assert_ok(shmq_stream_send(s.w, data, size, SHMQ_FOREVER));
        assert_ok(shmq_stream_send_batch(s.w, &(shmq_item){.data = data, .size = size}, 1, NULL,
                                         PATIENCE));
        assert_ok(shmq_stream_reserve(s.w, size, &buffer, SHMQ_FOREVER));
        assert_ok(shmq_stream_commit(s.w, &buffer));
        assert_ok(shmq_stream_recv(skipping, msgs, PATIENCE));
        assert_ok(shmq_stream_recv(s.r, msgs, PATIENCE));
        assert_ok(shmq_stream_recv_batch(s.r, msgs, COUNT_OF(msgs), &count, SHMQ_FOREVER));
        assert_ok(shmq_stream_ack(s.r, &msgs[count - 1]));
        assert_rc(SHMQ_ETIMEDOUT, receive_result(s.r));
    }
}

static void stream_messages_cost_no_allocation(void **state)
{
    struct stream_ends s = open_stream_ends(STREAM(.memory = 1 << 16));
    shmq_stream_reader *skipping = stream_reader(s.name, NULL, SHMQ_STREAM_SKIP);
    size_t opened = allocations;
    pass_stream_messages(s, skipping);
    assert_int_equal(allocations, opened);
}

static void messages_cost_no_allocation(void **state)
{
    const char *name = new_channel(NULL);
    size_t unopened = allocations;
    struct ends c = {name, open_writer(name), open_reader(name)};
    size_t opened = allocations;
    assert_true(opened > unopened);
    pass_messages(c);
    assert_int_equal(allocations, opened);
}

static void pass_messages_when_told(const void *name)
{
    struct ends c = {name, open_writer(name), open_reader(name)};
    /* A wait that is over must not leave the others making wake-up calls for ever. */
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_recv(c.r, &msg, SHMQ_MS(2)));
    child_hold();
    pass_messages(c);
}

static size_t count_system_calls(pid_t child)
{
    if (ptrace(PTRACE_SEIZE, child, NULL, PTRACE_O_TRACESYSGOOD) != 0)
        skip();
    size_t stops = 0;
    int status;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        stops += WSTOPSIG(status) == (SIGTRAP | 0x80);
        int pass_on = WSTOPSIG(status) == SIGABRT || WSTOPSIG(status) == SIGSEGV ? SIGKILL : 0;
        assert_int_equal(ptrace(PTRACE_SYSCALL, child, NULL, (long)pass_on), 0);
    }
    assert_int_equal(status, 0);
    return (stops + 1) / 2; /* each call stops at its entry and, but for the last, at its exit */
}

static void messages_cost_no_system_call(void **state)
{
    for (uint32_t flags = 0; flags <= SHMQ_CONTAINERS; flags += SHMQ_CONTAINERS) {
        const char *name = new_channel(CONFIG(.flags = flags));
        pid_t child = child_start_holding(pass_messages_when_told, name);
        int64_t start_ns = now_ns();
        size_t calls = count_system_calls(child);
        /* The look for crashed processes makes a few calls, by the clock and not by the message. */
        assert_in_range(calls, 1, 20 + (now_ns() - start_ns) / SHMQ_MS(5));
    }
}

static void pass_stream_messages_when_told(const void *name)
{
    struct stream_ends s = {name, stream_writer(name), stream_reader_with(name, NULL, NULL)};
    shmq_stream_reader *skipping = stream_reader(name, NULL, SHMQ_STREAM_SKIP);
    shmq_msg msg;
    assert_rc(SHMQ_ETIMEDOUT, shmq_stream_recv(s.r, &msg, SHMQ_MS(2)));
    child_hold();
    pass_stream_messages(s, skipping);
}

static void stream_messages_cost_no_system_call(void **state)
{
    FOR_EACH_LOCKING (flags) {
        const char *name = new_stream(STREAM(.memory = 1 << 16, .flags = flags));
        pid_t child = child_start_holding(pass_stream_messages_when_told, name);
        assert_in_range(count_system_calls(child), 1, 20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(stream_messages_cost_no_allocation),
        TEST(messages_cost_no_allocation),
        TEST(messages_cost_no_system_call),
        TEST(stream_messages_cost_no_system_call),
    };
    return RUN_TESTS(tests);
}
