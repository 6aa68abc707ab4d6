/* Where a Redis is and how to log in to it, from a URL and the environment. */
#ifndef BRIDGE_ADDRESS_H
#define BRIDGE_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>

#define PASSWORD_VARIABLE "SHMQ_REDIS_PASSWORD"

/* The strings last until address_free(). */
struct address {
    const char *host; /* NULL for a Unix socket */
    uint64_t port;
    bool wants_tls;
    const char *path;
    uint64_t database;
    const char *user;     /* or NULL */
    const char *password; /* or NULL */
    char *shown;          /* for messages: it has no user and no password */
    char *storage;
};

/* Returns NULL, or what is wrong in words that quote nothing from the URL. */
const char *address_parse(const char *url, struct address *address);
void address_free(struct address *address);

/* If the word looks like a URL, overwrite with stars all of it that might be a password. */
void hide_password(char *word);

#endif
