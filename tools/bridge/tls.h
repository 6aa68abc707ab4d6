/* TLS over a socket that never blocks. tls.c has it, or tls_absent.c in a build with no OpenSSL. */
#ifndef BRIDGE_TLS_H
#define BRIDGE_TLS_H

#include "bridge/transfer.h"

/* Paths of PEM files, or NULL. */
struct tls_files {
    const char *authorities; /* in place of the system's */
    const char *certificate; /* our own */
    const char *key;         /* if it is not in that file */
};

/* The calls on one connection. */
struct tls_calls {
    /* The server must show a certificate for this name or address. */
    struct tls *(*open)(int fd, const char *host);
    /* The first send also does the handshake. After a wait, send the same bytes again. */
    struct transfer (*send)(struct tls *tls, const void *data, size_t size);
    struct transfer (*receive)(struct tls *tls, char data[RECEIVE_BYTES]);
    void (*close)(struct tls *tls);
};

/* Read the files, once for all connections. Reports a failure, and then returns NULL. */
const struct tls_calls *tls_prepare(const struct tls_files *files);

#endif
