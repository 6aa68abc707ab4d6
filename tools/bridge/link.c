/*
 * One connection to Redis: pipelined commands, bounded waits, and what each refusal means.
 *
 * The socket never blocks. All waiting is done here, so that silence and signals can end it. So is
 * the moving of bytes: hiredis moves all that is left after each partial write, which takes
 * quadratic time, and after a failed one it will not read the reply that says why.
 */
#include "bridge/link.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "bridge/retry.h"
#include "bridge/tls.h"

#define SILENCE_MAX_NS SHMQ_MS(15000)
#define IDLE_MAX_NS    SHMQ_MS(1000)
#define SLICE_NS       SHMQ_MS(100)

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool reply_refuses(const redisReply *reply, const char *words)
{
    return reply->type == REDIS_REPLY_ERROR && strstr(reply->str, words) != NULL;
}

/* Whether Redis may stop refusing, with no change to how the bridge was started. */
static bool will_pass(const char *error)
{
    static const char *const passing[] = {
        "LOADING ",     "BUSY ",      "OOM ",        "MISCONF ",    "READONLY ",
        "NOGROUP ",     "UNBLOCKED ", "MASTERDOWN ", "NOREPLICAS ", "ERR max number of clients",
        "CLUSTERDOWN ", "TRYAGAIN ",
    };
    /* Before version 7, an error inside a script comes wrapped in another. */
    bool wrapped = starts_with(error, "ERR Error running script");

    for (size_t i = 0; i < sizeof passing / sizeof *passing; i++)
        if (wrapped ? strstr(error, passing[i]) != NULL : starts_with(error, passing[i]))
            return true;
    return false;
}

static enum step refused(const char *cause)
{
    report("cannot use %s \"%s\" at %s: %s", job.list != NULL ? "list" : "stream", job.key,
           job.address.shown, cause);
    return STEP_FAILED;
}

enum step link_judge(const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ERROR)
        return STEP_OK;
    if (will_pass(reply->str))
        return outage(reply->str);
    bool wants_login = starts_with(reply->str, "NOAUTH ");

    refused(wants_login ? "Redis wants a password" : reply->str);
    if (wants_login)
        hint("set " PASSWORD_VARIABLE ", or put it in the URL");
    else if (starts_with(reply->str, "CROSSSLOT "))
        hint("on a cluster, the name needs a hash tag, as in \"{%s}\"", job.key);
    else if (starts_with(reply->str, "MOVED "))
        hint("the cluster keeps that name on another node, which the URL must lead to");
    return STEP_FAILED;
}

enum step link_confused(void)
{
    return refused("the server does not answer as Redis 6.2 or later does");
}

static enum step broken(const struct link *link)
{
    return link->redis->err == REDIS_ERR_PROTOCOL ? link_confused() : outage(link->redis->errstr);
}

static enum step transfer_failed(struct transfer transfer)
{
    return transfer.is_final ? refused(transfer.problem) : outage(transfer.problem);
}

static struct transfer plain_transfer(ssize_t result, short event)
{
    if (result > 0)
        return (struct transfer){.bytes = (size_t)result};
    if (result < 0 && errno == EAGAIN)
        return (struct transfer){.wait_for = event};
    return transfer_failure(result < 0 ? errno : 0);
}

static struct transfer send_some(struct link *link, const char *data, size_t size)
{
    return link->tls != NULL
               ? job.tls->send(link->tls, data, size)
               : plain_transfer(send(link->redis->fd, data, size, MSG_NOSIGNAL), POLLOUT);
}

/* Give the parser what has come. */
static enum step receive_some(struct link *link)
{
    char data[RECEIVE_BYTES];
    struct transfer got = link->tls != NULL
                              ? job.tls->receive(link->tls, data)
                              : plain_transfer(recv(link->redis->fd, data, sizeof data, 0), POLLIN);

    if (got.problem != NULL)
        return transfer_failed(got);
    redisReaderFeed(link->redis->reader, data, got.bytes); /* a failure shows when it is parsed */
    return STEP_OK;
}

/* Wait a while for the socket, and set *ready if it is worth trying. */
static enum step wait_for(struct link *link, short event, int64_t timeout_ns, bool *ready)
{
    struct pollfd socket = {.fd = link->redis->fd, .events = event};
    struct timespec slice =
        clock_timespec(MIN(timeout_ns, link->pulse ? link->pulse_ns : SLICE_NS));

    *ready = ppoll(&socket, 1, &slice, NULL) > 0;
    if (link->pulse != NULL)
        link->pulse(link->context);
    if (*ready)
        link->heard_ns = clock_now_ns();
    else if (clock_now_ns() - link->heard_ns > SILENCE_MAX_NS)
        return outage("it has stopped answering");
    return STEP_OK;
}

/* The same, for a wait that only the end of --grace cuts short. */
static enum step wait_patiently(struct link *link, short event, bool *ready)
{
    enum step step = wait_for(link, event, SLICE_NS, ready);

    return step == STEP_OK && !*ready && grace_is_over() ? STEP_OUTAGE : step;
}

static void forget_unsent(struct link *link)
{
    free(link->unsent);
    link->unsent = NULL;
    link->unsent_size = 0;
}

enum step link_flush(struct link *link)
{
    enum step step = STEP_OK;

    link->heard_ns = clock_now_ns();
    for (size_t done = 0; step == STEP_OK && done < link->unsent_size;) {
        struct transfer sent = send_some(link, link->unsent + done, link->unsent_size - done);
        bool ready;

        if (sent.bytes > 0) {
            done += sent.bytes;
            link->heard_ns = clock_now_ns();
        } else if (sent.wait_for != 0) {
            step = wait_patiently(link, sent.wait_for, &ready);
        } else if (sent.is_hang_up) {
            break;
        } else {
            step = transfer_failed(sent);
        }
    }
    forget_unsent(link);
    return step;
}

/* Parse what has come, after first reading the socket if it is ready. */
static enum step take_reply(struct link *link, bool ready, redisReply **reply)
{
    void *parsed = NULL;
    enum step step = ready ? receive_some(link) : STEP_OK;

    if (step != STEP_OK)
        return step;
    if (redisGetReplyFromReader(link->redis, &parsed) != REDIS_OK)
        return broken(link);
    *reply = parsed;
    return STEP_OK;
}

enum step link_poll(struct link *link, int64_t timeout_ns, redisReply **reply)
{
    enum step step = take_reply(link, false, reply);

    for (bool ready = true; step == STEP_OK && *reply == NULL && ready;) {
        step = wait_for(link, POLLIN, timeout_ns, &ready);
        if (step == STEP_OK)
            step = take_reply(link, ready, reply);
    }
    return step;
}

enum step link_await(struct link *link, redisReply **reply)
{
    enum step step = take_reply(link, false, reply);

    if (step == STEP_OK && *reply == NULL)
        step = link_flush(link);
    while (step == STEP_OK && *reply == NULL) {
        bool ready;

        step = wait_patiently(link, POLLIN, &ready);
        if (step == STEP_OK)
            step = take_reply(link, ready, reply);
    }
    return step;
}

enum step link_reply(struct link *link, redisReply **reply)
{
    redisReply *next = NULL;
    enum step step = link_await(link, &next);

    if (step == STEP_OK)
        step = link_judge(next);
    if (step == STEP_OK && reply != NULL)
        *reply = next;
    else
        freeReplyObject(next);
    return step;
}

enum step link_number(struct link *link, uint64_t *number)
{
    redisReply *reply;
    enum step step = link_reply(link, &reply);

    if (step != STEP_OK)
        return step;
    *number = (uint64_t)reply->integer;
    step = reply->type == REDIS_REPLY_INTEGER ? STEP_OK : link_confused();
    freeReplyObject(reply);
    return step;
}

enum step link_keep_alive(struct link *link)
{
    if (link->redis == NULL || clock_now_ns() - link->heard_ns < IDLE_MAX_NS)
        return STEP_OK;
    link_append(link, "PING");
    return link_reply(link, NULL);
}

/* With these formats, hiredis fails only for want of memory. */
static void append(struct link *link, char *command, long long size)
{
    must(size > 0 ? command : NULL);
    link->unsent = must(realloc(link->unsent, link->unsent_size + (size_t)size));
    memcpy(link->unsent + link->unsent_size, command, (size_t)size);
    link->unsent_size += (size_t)size;
    redisFreeCommand(command);
}

void link_append(struct link *link, const char *format, ...)
{
    va_list arguments;
    char *command = NULL;

    va_start(arguments, format);
    long long size = redisvFormatCommand(&command, format, arguments);
    va_end(arguments);
    append(link, command, size);
}

void link_append_words(struct link *link, size_t count, const char **words, const size_t *sizes)
{
    char *command = NULL;
    long long size = redisFormatCommandArgv(&command, (int)count, words, sizes);

    append(link, command, size);
}

/* A refusal is never quoted here, because some repeat the command's arguments. */
static enum step log_in(struct link *link, const struct address *address)
{
    redisReply *reply = NULL;

    if (address->user != NULL)
        link_append(link, "AUTH %s %s", address->user, address->password);
    else
        link_append(link, "AUTH %s", address->password);
    enum step step = link_await(link, &reply);
    if (step == STEP_OK && reply->type == REDIS_REPLY_ERROR) {
        if (will_pass(reply->str))
            step = outage("it is not taking logins just now");
        else if (starts_with(reply->str, "WRONGPASS "))
            step = refused("the user or the password is wrong");
        else
            step = refused("Redis did not accept the login; perhaps it has no password set");
    }
    freeReplyObject(reply);
    return step;
}

enum step link_open(struct link *link)
{
    const struct address *address = &job.address;
    enum step step = STEP_OK;

    link->redis = must(address->host ? redisConnectNonBlock(address->host, (int)address->port)
                                     : redisConnectUnixNonBlock(address->path));
    if (link->redis->err != 0)
        return broken(link);
    if (job.tls != NULL)
        link->tls = job.tls->open(link->redis->fd, address->host);
    if (address->password != NULL)
        step = log_in(link, address);
    if (step != STEP_OK)
        return step;
    /* Short, because Redis hangs up on a long command from a client that has not logged in. */
    if (address->database != 0)
        link_append(link, "SELECT %s", number_text(address->database).text);
    else
        link_append(link, "PING");
    return link_reply(link, NULL);
}

void link_close(struct link *link)
{
    forget_unsent(link);
    if (link->tls != NULL)
        job.tls->close(link->tls);
    link->tls = NULL;
    redisFree(link->redis);
    link->redis = NULL;
}

const redisReply *reply_part(const redisReply *array, size_t index, int type)
{
    bool there = array != NULL && array->type == REDIS_REPLY_ARRAY && index < array->elements;

    return there && array->element[index]->type == type ? array->element[index] : NULL;
}
