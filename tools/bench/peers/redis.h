/* A blocking Redis client, for the modules that need one. Whatever goes wrong fails the trial. */
#ifndef BENCH_REDIS_H
#define BENCH_REDIS_H

#include "trial.h"

#include <hiredis/hiredis.h>

static inline redisContext *connect_to_server(const char *socket_path)
{
    redisContext *redis = redisConnectUnix(socket_path);
    if (redis == NULL || redis->err != 0)
        trial_fail("cannot connect to Redis: %s", redis != NULL ? redis->errstr : "no memory");
    return redis;
}

/* Send what is pipelined, and wait for the next reply. */
static inline redisReply *next_reply(redisContext *redis)
{
    void *answer = NULL;
    if (redisGetReply(redis, &answer) != REDIS_OK)
        trial_fail("lost Redis: %s", redis->errstr);
    redisReply *reply = answer;
    if (reply->type == REDIS_REPLY_ERROR)
        trial_fail("Redis answered: %s", reply->str);
    return reply;
}

/* Pipeline a command whose last arguments are the ids of entries. */
static inline void append_with_ids(redisContext *redis, const char **argv, int argc,
                                   const redisReply *entries)
{
    for (size_t i = 0; i < entries->elements; i++)
        argv[argc++] = entries->element[i]->element[0]->str;
    redisAppendCommandArgv(redis, argc, argv, NULL);
}

#endif
