/* Growing byte buffers, and views of bytes. False is a failure that errno explains. */
#ifndef SHMQ_OS_BYTES_H
#define SHMQ_OS_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct bytes {
    char *data;
    size_t size, capacity;
};

struct span {
    const char *data;
    size_t size;
};

bool bytes_resize(struct bytes *bytes, size_t capacity);
bool bytes_grow(struct bytes *bytes, size_t extra);
bool bytes_append(struct bytes *bytes, const void *data, size_t size);
void bytes_drop_front(struct bytes *bytes, size_t size);
void bytes_trim(struct bytes *bytes); /* give back most of the unused capacity */
void bytes_free(struct bytes *bytes);

static inline bool bytes_reserve(struct bytes *bytes, size_t extra)
{
    return (bytes->data && bytes->capacity - bytes->size >= extra) || bytes_grow(bytes, extra);
}

#endif
