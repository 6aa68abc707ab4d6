/*
 * A MIN and a MAX that evaluate each argument once. Those of <sys/param.h> compare one evaluation
 * and return another, so they bound nothing that another process can change in between.
 */
#ifndef SHMQ_OS_MINMAX_H
#define SHMQ_OS_MINMAX_H

#include <sys/param.h> /* first, so that including it later cannot bring its own back */

#undef MIN
#undef MAX
#define MIN(a, b) CHOOSE(a, <, b, __COUNTER__)
#define MAX(a, b) CHOOSE(a, >, b, __COUNTER__)

/* The number keeps the names of nested uses apart. */
#define CHOOSE(a, beats, b, number) CHOOSE_NUMBERED(a, beats, b, number)
#define CHOOSE_NUMBERED(a, beats, b, number)                                                       \
    ({                                                                                             \
        __typeof__((a) + (b)) a_##number = (a), b_##number = (b);                                  \
        a_##number beats b_##number ? a_##number : b_##number;                                     \
    })

#endif
