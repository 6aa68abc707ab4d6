/* Short ways to call and serve. Each fails the test if its call does. */
#ifndef SHMQ_TESTS_CALL_SUPPORT_H
#define SHMQ_TESTS_CALL_SUPPORT_H

#include "support/channel.h"

#include <shmq/call.h>

#define CLIENT_OPTIONS(...)                                                                        \
    (&(shmq_client_options){.struct_size = sizeof(shmq_client_options), __VA_ARGS__})

/* These are closed when the test ends. options may be NULL. */
shmq_client *open_client(const char *name, const shmq_client_options *options);
shmq_server *open_server(const char *name);
void close_client(shmq_client *c);

/* A new channel in a folder of its own, so that its reply channels can be counted. */
struct service {
    const char *name;
    shmq_client *c;
    shmq_server *s;
};
struct service open_service(const shmq_config *config, const shmq_client_options *options);
size_t count_reply_channels(void);

/* Start a call with no deadline. Returns its id. */
uint64_t start_call(shmq_client *c, const char *text);

/* Lease the next request, which must be this text. */
shmq_request take_request(shmq_server *s, const char *text);
void assert_no_request(shmq_server *s);
void reply_text(shmq_server *s, const shmq_request *request, const char *text);

/* Wait for the next result. text is all of a reply, or part of a failure's reason. */
shmq_result expect_result(shmq_client *c, int status, const char *text);
void assert_no_result(shmq_client *c);

/* For a child: answer each request with its own bytes, until the channel ends. */
void serve_echo(const void *name);

#endif
