/* Growing byte buffers. */
#include "os/bytes.h"

#include "os/minmax.h"

#include <stdlib.h>

enum {
    SMALLEST_BYTES = 64,
};

bool bytes_resize(struct bytes *bytes, size_t capacity)
{
    char *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool bytes_grow(struct bytes *bytes, size_t extra)
{
    return bytes_resize(bytes, MAX(MAX(bytes->size + extra, 2 * bytes->capacity), SMALLEST_BYTES));
}

bool bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    if (!bytes_reserve(bytes, size))
        return false;
    if (size > 0)
        memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return true;
}

void bytes_trim(struct bytes *bytes)
{
    size_t needed = MAX(bytes->size, SMALLEST_BYTES);
    if (bytes->capacity > 2 * needed)
        bytes_resize(bytes, needed);
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

void bytes_drop_front(struct bytes *bytes, size_t size)
{
    if (size > 0)
        memmove(bytes->data, bytes->data + size, bytes->size - size);
    bytes->size -= size;
}
