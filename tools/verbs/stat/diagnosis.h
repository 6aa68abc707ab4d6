/* How problems.c and stream_problems.c write down what they find. */
#ifndef TOOLS_DIAGNOSIS_H
#define TOOLS_DIAGNOSIS_H

#include "verbs/stat/stat.h"

#define LONG_WAIT_NS SHMQ_MS(30 * 1000)

enum urgency {
    PASSING,
    URGENT
};

__attribute__((format(printf, 4, 5))) void problem(struct problems *found, const char *kind,
                                                   enum urgency urgency, const char *format, ...);

/* Add a command to the latest problem. */
__attribute__((format(printf, 3, 4))) void step(struct problems *found, const char *effect,
                                                const char *format, ...);

#endif
