/* A server: a reader, and a responder that is kept tidy while the reader waits. */
#include "channel/api/internal.h"
#include "os/presence.h"
#include "patterns/call_descriptor.h"
#include "patterns/call_responder.h"

#include <bsd/string.h>
#include <stdlib.h>

#define PAUSE_NS (100 * NS_PER_MS)

struct shmq_server {
    struct responder responder;
    struct timed_descriptor descriptor;
    char name[SHMQ_NAME_MAX + 1];
};

static int check(const shmq_server *s, const shmq_request *request)
{
    if (unlikely(!s || !request))
        return error_set(SHMQ_EINVAL, s ? "request is NULL" : "the handle is NULL");
    return presence_forked(reader_waiter(s->responder.reader)->segment) ? presence_fork_error()
                                                                        : SHMQ_OK;
}

static const char *name_of(const shmq_server *s)
{
    return s ? s->name : NULL;
}

int shmq_server_open(const char *name, const shmq_reader_options *options, shmq_server **out)
{
    if (!out)
        return error_context(error_set(SHMQ_EINVAL, "out is NULL"), "serve", name);
    shmq_server *s = calloc(1, sizeof *s);
    if (!s)
        return error_context(error_from_errno("making a handle"), "serve", name);
    int rc = shmq_reader_open(name, options, &s->responder.reader);
    if (rc != SHMQ_OK) {
        free(s);
        return rc;
    }
    waiter_pause_every(reader_waiter(s->responder.reader), PAUSE_NS);
    strlcpy(s->name, name, sizeof s->name);
    *out = s;
    return SHMQ_OK;
}

shmq_reader *shmq_server_reader(shmq_server *s)
{
    return s ? s->responder.reader : NULL;
}

static int receive(shmq_server *s, shmq_request *request, int64_t timeout_ns)
{
    struct responder *responder = &s->responder;
    int64_t until_ns = timeout_ns > 0 ? clock_after(clock_now_ns(), timeout_ns) : 0;
    for (;;) {
        shmq_msg msg;
        shmq_request next;
        int rc = shmq_recv(responder->reader, &msg, timeout_ns);
        if (likely(rc == SHMQ_OK && responder_admit(responder, &msg, &next))) {
            *request = next;
            return SHMQ_OK;
        }
        if (rc != SHMQ_OK && rc != SHMQ_ETIMEDOUT)
            return rc;
        int64_t now_ns = clock_now_ns();
        if (!until_ns)
            until_ns = timeout_ns < 0 ? NEVER : now_ns;
        /* Unwanted requests get a lock's grace, so that a few are not mistaken for an empty queue.
         */
        bool is_over = rc == SHMQ_OK ? now_ns - LOCK_GRACE_NS >= until_ns
                                     : !reader_waiter(responder->reader)->paused;
        responder_tidy(responder, now_ns);
        if (is_over) {
            timed_descriptor_set(&s->descriptor, rc == SHMQ_OK ? now_ns : responder->tidy_ns);
            return error_context(error_set(SHMQ_ETIMEDOUT, "no request came"), "serve", s->name);
        }
        if (timeout_ns > 0)
            timeout_ns = clock_span(now_ns, until_ns);
    }
}

int shmq_server_recv(shmq_server *s, shmq_request *request, int64_t timeout_ns)
{
    int rc = error_context(check(s, request), "serve", name_of(s));
    return rc == SHMQ_OK ? receive(s, request, timeout_ns) : rc;
}

bool shmq_request_wanted(shmq_server *s, const shmq_request *request)
{
    return check(s, request) == SHMQ_OK && responder_wanted(&s->responder, request);
}

int shmq_reply(shmq_server *s, const shmq_request *request, const void *data, size_t size,
               int64_t timeout_ns)
{
    int rc = data || !size ? check(s, request) : error_set(SHMQ_EINVAL, "data is NULL");
    if (likely(rc == SHMQ_OK))
        rc = responder_reply(&s->responder, request, (struct span){data, size}, timeout_ns);
    return error_new_context(rc, "reply on", name_of(s));
}

int shmq_reply_error(shmq_server *s, const shmq_request *request, const char *reason)
{
    int rc = check(s, request);
    if (rc == SHMQ_OK)
        rc = responder_fail(&s->responder, request, reason);
    return error_new_context(rc, "reply on", name_of(s));
}

int shmq_server_fd(shmq_server *s, int *fd)
{
    int rc = s ? timed_descriptor_open(&s->descriptor, s->responder.reader, fd)
               : error_set(SHMQ_EINVAL, "the handle is NULL");
    return error_context(rc, "poll", name_of(s));
}

void shmq_server_close(shmq_server *s)
{
    if (!s)
        return;
    timed_descriptor_close(&s->descriptor);
    responder_close(&s->responder);
    shmq_reader_close(s->responder.reader);
    free(s);
}
