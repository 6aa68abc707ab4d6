/* A second mapping of a segment, to lend from. window.h says why. */
#include "window.h"

#include <string.h>
#include <sys/mman.h>

bool window_open(struct window *window, struct mapping segment)
{
    void *base = mremap(segment.base, 0, segment.bytes, MREMAP_MAYMOVE); /* 0 asks for a twin */
    if (base == MAP_FAILED)
        return false;
    window->base = base;
    window->segment = segment;
    return true;
}

void window_lend(struct window *window, struct pane *pane, const void *data, size_t size)
{
    pane->data = window->base + ((const char *)data - (const char *)window->segment.base);
    pane->size = size;
    LIST_INSERT_HEAD(&window->panes, pane, link);
}

void window_take_back(struct pane *pane)
{
    LIST_REMOVE(pane, link);
}

/* With no memory for the copy it stays shared, which at least leaves every pointer valid. */
void window_detach(struct window *window)
{
    if (LIST_EMPTY(&window->panes)) {
        window_close(window);
        return;
    }
    size_t bytes = window->segment.bytes;
    char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (copy == MAP_FAILED)
        return;
    for (const struct pane *p = LIST_FIRST(&window->panes); p; p = LIST_NEXT(p, link))
        memcpy(copy + (p->data - window->base), p->data, p->size);
    if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, window->base) == MAP_FAILED)
        munmap(copy, bytes);
}

void window_close(struct window *window)
{
    if (window->base)
        munmap(window->base, window->segment.bytes);
    window->base = NULL;
}
