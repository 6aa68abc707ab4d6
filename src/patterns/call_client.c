/* Opening and closing a client. call.c has what it does in between. */
#include "patterns/call_client.h"

#include "os/options.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>

enum {
    DEFAULT_CALLS = 64,
    DEFAULT_REPLY_SIZE_MOST = 16 << 20,
    DEFAULT_MEMORY_MOST = 2 << 20,
};

static int import_options(shmq_client_options *options, const shmq_client_options *given)
{
    int rc = options_import(options, sizeof *options, given);
    const struct setting_range limits[] = {
        {"max_calls", options->max_calls, 0, 1 << CALL_INDEX_BITS},
        {"max_reply_size", options->max_reply_size, 0, 1 << 30},
        {"reply_memory", options->reply_memory, 0, (uint64_t)64 << 30},
    };
    if (!options->max_calls)
        options->max_calls = DEFAULT_CALLS;
    return rc == SHMQ_OK ? object_check_ranges(limits, sizeof limits / sizeof *limits) : rc;
}

static int check_channel(const shmq_config *config)
{
    if (config->format < 2)
        return error_set(SHMQ_EVERSION,
                         "it has format 1, whose readers may not know a request; upgrade it with "
                         "shmq-save --remove and shmq-restore");
    if (!config->capacity || config->full_mode != SHMQ_FULL_WAIT)
        return error_set(SHMQ_EINVAL, "calls need a capacity above 0 and the full mode \"wait\"");
    if (config->max_size < SHMQ_CALL_OVERHEAD)
        return error_set(SHMQ_EINVAL, "calls need a max-size of at least %d", SHMQ_CALL_OVERHEAD);
    return SHMQ_OK;
}

static int prepare(shmq_client *c, shmq_client_options options)
{
    const shmq_config *config = shmq_writer_config(c->requests);
    if (!options.max_reply_size)
        options.max_reply_size = MIN(config->max_size, DEFAULT_REPLY_SIZE_MOST);
    if (!options.reply_memory)
        options.reply_memory =
            MIN(options.max_calls * roundup(options.max_reply_size, 64), DEFAULT_MEMORY_MOST);

    writer_keep_turns(c->requests);
    c->trailer = (struct trailer){.identity = shmq_writer_identity(c->requests),
                                  .caller = writer_waiter(c->requests)->segment->serial,
                                  .max_reply_size = (uint32_t)options.max_reply_size};
    c->started = (uint64_t)arc4random() << 16;
    c->check_ns = NEVER;
    c->max_calls = options.max_calls;
    for (int state = 0; state < CALL_STATES; state++)
        TAILQ_INIT(&c->lists[state]);
    for (uint32_t index = 0; index < c->max_calls; index++)
        TAILQ_INSERT_TAIL(&c->lists[CALL_FREE], &c->calls[index], link);

    int rc = check_channel(config);
    return rc == SHMQ_OK ? inbox_open(&c->inbox, c->requests, &options) : rc;
}

int shmq_client_open(const char *name, const shmq_client_options *options, shmq_client **out)
{
    shmq_client_options known = SHMQ_CLIENT_OPTIONS_INIT;
    int rc = out ? import_options(&known, options) : error_set(SHMQ_EINVAL, "out is NULL");
    if (rc != SHMQ_OK)
        return error_context(rc, "call", name);
    shmq_client *c = calloc(1, sizeof *c + known.max_calls * sizeof *c->calls);
    if (!c)
        return error_context(error_from_errno("making a handle"), "call", name);

    shmq_writer_options writing = {sizeof writing, .create = known.create, .wait_ns = known.wait_ns,
                                   .cancel = known.cancel, .lock_wait_ns = known.lock_wait_ns};
    rc = shmq_writer_open(name, &writing, &c->requests);
    if (rc == SHMQ_OK)
        rc = error_context(prepare(c, known), "call", name);
    if (rc != SHMQ_OK) {
        shmq_client_close(c);
        return rc;
    }
    strlcpy(c->name, name, sizeof c->name);
    *out = c;
    return SHMQ_OK;
}

size_t shmq_client_max_size(const shmq_client *c)
{
    return c ? shmq_writer_config(c->requests)->max_size - SHMQ_CALL_OVERHEAD : 0;
}

int shmq_client_fd(shmq_client *c, int *fd)
{
    int rc = client_check(c);
    if (rc == SHMQ_OK)
        rc = timed_descriptor_open(&c->descriptor, c->inbox.reader, fd);
    return error_context(rc, "poll", client_name(c));
}

void shmq_client_close(shmq_client *c)
{
    if (!c)
        return;
    for (struct call *call = c->calls; call < c->calls + c->max_calls; call++) {
        if (call->state == CALL_SENT && !presence_forked(writer_waiter(c->requests)->segment))
            call_withdraw(c, call);
        bytes_free(&call->bytes);
    }
    timed_descriptor_close(&c->descriptor);
    /* In this order, a server that misses the reply channel finds that its caller has gone. */
    shmq_writer_abandon(c->requests);
    inbox_close(&c->inbox);
    bytes_free(&c->kept_reply);
    free(c);
}
