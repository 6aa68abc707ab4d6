/* Takes the place of tls.c in a build with no OpenSSL. */
#include "bridge/tls.h"

#include "common/messages.h"

const struct tls_calls *tls_prepare(const struct tls_files *files)
{
    (void)files;
    report("cannot use rediss://: this shmq-bridge was built without TLS");
    hint("build it where OpenSSL 3 is installed (libssl-dev), or connect through a tunnel");
    return NULL;
}
