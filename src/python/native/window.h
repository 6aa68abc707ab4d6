/*
 * A second mapping of a handle's segment, through which its bytes are lent to Python.
 *
 * A pointer that has been lent cannot be taken back, and other threads may be using it as the
 * handle closes. So before the library lets go of anything, the window is swapped in one step for
 * private memory, with a copy of each part that is still lent. Nothing here needs Python.
 */
#ifndef SHMQ_PYTHON_WINDOW_H
#define SHMQ_PYTHON_WINDOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct mapping {
    void *base;
    size_t bytes;
};

/* A part that is lent. */
struct pane {
    char *data;
    size_t size;
    LIST_ENTRY(pane) link;
};

/* It starts as zeros. */
struct window {
    char *base;
    struct mapping segment; /* the library's own */
    LIST_HEAD(, pane) panes;
};

/* False, with errno set, if it could not be mapped. */
bool window_open(struct window *window, struct mapping segment);

static inline bool window_covers(const struct window *window, const void *data)
{
    return (uintptr_t)data - (uintptr_t)window->segment.base < window->segment.bytes;
}

/* data is the library's address for the bytes, and pane->data becomes the window's. */
void window_lend(struct window *window, struct pane *pane, const void *data, size_t size);
void window_take_back(struct pane *pane);

/* Cut it off from the segment. Panes keep their addresses and their bytes. */
void window_detach(struct window *window);

/* Once no pane is lent. It may be repeated. */
void window_close(struct window *window);

#endif
