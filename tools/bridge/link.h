/* One connection to Redis: pipelined commands, bounded waits, and what each refusal means. */
#ifndef BRIDGE_LINK_H
#define BRIDGE_LINK_H

#include <hiredis/hiredis.h>

#include "bridge/bridge.h"

struct link {
    redisContext *redis; /* NULL while closed */
    struct tls *tls;     /* NULL without it */
    int64_t heard_ns;    /* when bytes last moved, or a command was sent */
    char *unsent;        /* the pipeline */
    size_t unsent_size;
    /* If set, called at least every pulse_ns during a wait. */
    void (*pulse)(void *context);
    void *context;
    int64_t pulse_ns;
};

/* Connect, log in and select the database. Close it whatever this returns. */
enum step link_open(struct link *link);
void link_close(struct link *link);

/* Add a command to the pipeline, as redisAppendCommand() and redisAppendCommandArgv() do. */
void link_append(struct link *link, const char *format, ...);
void link_append_words(struct link *link, size_t count, const char **words, const size_t *sizes);

/* Send the pipeline. If Redis has hung up, the replies tell of that, after any that it had sent. */
enum step link_flush(struct link *link);

/* Keep Redis and firewalls from closing a link that is seldom used. No reply may be due. */
enum step link_keep_alive(struct link *link);

/* Wait up to timeout_ns for the next reply, to a command that was flushed. It may stay NULL. */
enum step link_poll(struct link *link, int64_t timeout_ns, redisReply **reply);

/* Flush, and wait for the next reply. It may be a refusal. */
enum step link_await(struct link *link, redisReply **reply);

/* STEP_OK, unless the reply is a refusal. */
enum step link_judge(const redisReply *reply);

/* Await and judge. The reply is the caller's to free only on STEP_OK; pass NULL to ignore it. */
enum step link_reply(struct link *link, redisReply **reply);

/* The same, for a reply that must be a number. */
enum step link_number(struct link *link, uint64_t *number);

/* Report that a reply does not have the form that Redis documents. Returns STEP_FAILED. */
enum step link_confused(void);

/* Whether the reply is a refusal that contains these words. */
bool reply_refuses(const redisReply *reply, const char *words);

/* Element index of the array, if that is there and has the type. Else NULL, as for a NULL array. */
const redisReply *reply_part(const redisReply *array, size_t index, int type);

#endif
