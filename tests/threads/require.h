/* An assertion for any thread. cmocka's are for the main one. */
#ifndef SHMQ_TESTS_THREADS_REQUIRE_H
#define SHMQ_TESTS_THREADS_REQUIRE_H

#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

#define require(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "line %d: %s; %s\n", __LINE__, #condition, shmq_last_error()), \
                    abort()))

#endif
