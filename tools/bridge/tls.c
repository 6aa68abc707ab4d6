/*
 * TLS by OpenSSL.
 *
 * hiredis has TLS only as an option, which many of its packages leave out. The bridge moves the
 * bytes itself anyway, so it needs none of that.
 */
#include "bridge/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "common/messages.h"

struct tls {
    SSL *ssl;
    bool has_sent; /* so the handshake is over */
    char problem[200];
};

static SSL_CTX *context;

static const char *first_reason(void)
{
    unsigned long error = ERR_peek_error();

    if (ERR_GET_LIB(error) == ERR_LIB_SYS)
        return strerror(ERR_GET_REASON(error));
    return ERR_reason_error_string(error) ?: "OpenSSL gives no reason";
}

static bool loaded(int result, const char *what, const char *path)
{
    if (result != 1)
        report("cannot use \"%s\" as %s: %s", path, what, first_reason());
    return result == 1;
}

static bool make_context(const struct tls_files *files)
{
    const char *key = files->key ?: files->certificate;

    context = must(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    /* Redis's replies carry their own lengths, so one that is cut short cannot pass for whole. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or it would ask at the terminal */

    if (files->authorities == NULL)
        SSL_CTX_set_default_verify_paths(context);
    else if (!loaded(SSL_CTX_load_verify_locations(context, files->authorities, NULL), "--cacert",
                     files->authorities))
        return false;
    return files->certificate == NULL ||
           (loaded(SSL_CTX_use_certificate_chain_file(context, files->certificate), "--cert",
                   files->certificate) &&
            loaded(SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
                       SSL_CTX_check_private_key(context) == 1,
                   "the unencrypted --key of --cert", key));
}

static struct tls *tls_open(int fd, const char *host)
{
    struct tls *tls = must(calloc(1, sizeof *tls));
    SSL *ssl = tls->ssl = must(SSL_new(context));
    char *name = must(strndup(host, strcspn(host, "%"))); /* less an IPv6 address's zone */
    bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1;

    /* These fail only for want of memory. */
    must(SSL_set_fd(ssl, fd) == 1 && (is_address || SSL_set1_host(ssl, name) == 1) ? ssl : NULL);
    if (!is_address)
        SSL_set_tlsext_host_name(ssl, name);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(ssl);
    free(name);
    return tls;
}

static void tls_close(struct tls *tls)
{
    SSL_free(tls->ssl);
    free(tls);
}

static struct transfer refusal(struct tls *tls, const char *what, const char *reason)
{
    snprintf(tls->problem, sizeof tls->problem, "%s: %s", what, reason);
    return (struct transfer){.problem = tls->problem, .is_final = true};
}

static struct transfer protocol_failure(struct tls *tls)
{
    long verdict = SSL_get_verify_result(tls->ssl);

    if (verdict != X509_V_OK)
        return refusal(tls, "its certificate is not to be trusted",
                       X509_verify_cert_error_string(verdict));
    switch (ERR_GET_REASON(ERR_peek_error())) {
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
        return refusal(tls, "it wants a client certificate", "give --cert and --key");
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
        return refusal(tls, "it does not accept the client certificate", first_reason());
    case SSL_R_TLSV1_ALERT_INTERNAL_ERROR:
        break;
    default:
        if (!tls->has_sent)
            return refusal(tls, "the TLS handshake failed", first_reason());
    }
    return (struct transfer){.problem = first_reason()};
}

static struct transfer outcome(struct tls *tls, int result, size_t bytes)
{
    int error = errno;

    switch (SSL_get_error(tls->ssl, result)) {
    case SSL_ERROR_NONE:
        return (struct transfer){.bytes = bytes};
    case SSL_ERROR_WANT_READ:
        return (struct transfer){.wait_for = POLLIN};
    case SSL_ERROR_WANT_WRITE:
        return (struct transfer){.wait_for = POLLOUT};
    case SSL_ERROR_SSL:
        return protocol_failure(tls);
    case SSL_ERROR_SYSCALL:
        return transfer_failure(error);
    default:
        return transfer_failure(0);
    }
}

static struct transfer tls_send(struct tls *tls, const void *data, size_t size)
{
    size_t sent = 0;

    ERR_clear_error();
    errno = 0;
    int result = SSL_write_ex(tls->ssl, data, size, &sent);
    tls->has_sent |= result == 1;
    struct transfer transfer = outcome(tls, result, sent);
    transfer.is_hang_up &= tls->has_sent; /* in the handshake, no reply can be waiting */
    return transfer;
}

static struct transfer tls_receive(struct tls *tls, char data[RECEIVE_BYTES])
{
    size_t received = 0;

    ERR_clear_error();
    errno = 0;
    int result = SSL_read_ex(tls->ssl, data, RECEIVE_BYTES, &received);
    return outcome(tls, result, received);
}

const struct tls_calls *tls_prepare(const struct tls_files *files)
{
    static const struct tls_calls calls = {tls_open, tls_send, tls_receive, tls_close};

    return make_context(files) ? &calls : NULL;
}
