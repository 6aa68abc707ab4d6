/* Copying of size-prefixed structs across the library's boundary. */
#include "os/options.h"

#include "os/error.h"
#include "os/minmax.h"

#include <shmq/shmq.h>
#include <string.h>

enum {
    PREFIX = sizeof(uint32_t),
    LARGEST = 4096,
};

static size_t size_of(const void *given)
{
    return *(const uint32_t *)given;
}

static void copy_fields(void *to, const void *from, size_t size)
{
    if (size > PREFIX)
        memcpy((char *)to + PREFIX, (const char *)from + PREFIX, size - PREFIX);
}

int options_check(const void *given)
{
    if (given && (size_of(given) < PREFIX || size_of(given) > LARGEST))
        return error_set(SHMQ_EINVAL, "struct_size is %zu: start from the struct's _INIT macro",
                         size_of(given));
    return SHMQ_OK;
}

int options_import(void *known, size_t size, const void *given)
{
    int rc = options_check(given);
    if (rc != SHMQ_OK || !given)
        return rc;
    size_t given_size = size_of(given);
    for (size_t at = size; at < given_size; at++)
        if (((const char *)given)[at])
            return error_set(SHMQ_EINVAL, "an option is set that libshmq %s does not know",
                             shmq_version());
    copy_fields(known, given, MIN(size, given_size));
    return SHMQ_OK;
}

void options_export(void *given, const void *known, size_t size)
{
    if (given)
        copy_fields(given, known, MIN(size, size_of(given)));
}

int options_fill(void *given, size_t given_size, const void *defaults, size_t size)
{
    if (!given || given_size < PREFIX || given_size > LARGEST)
        return error_set(SHMQ_EINVAL, "cannot fill in defaults: give a struct and its size");
    memset(given, 0, given_size);
    *(uint32_t *)given = (uint32_t)given_size;
    options_export(given, defaults, size);
    return SHMQ_OK;
}
