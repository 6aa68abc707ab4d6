/* Making the library's allocations and system calls fail. The linker sends them through here. */
#ifndef SHMQ_TESTS_INJECTION_H
#define SHMQ_TESTS_INJECTION_H

#include <stdbool.h>

struct injection {
    const char *failed; /* the first call that was made to fail, or NULL */
    int error;          /* the errno that it gave */
    int leaked;         /* blocks allocated and not freed */
};

/* Fail the nth call from now, counting from 1, and all those after it if `lasting`. */
void injection_begin(unsigned nth, bool lasting);
struct injection injection_end(void);

#endif
