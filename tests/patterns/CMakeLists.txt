add_library(patterns_support STATIC support.c)
target_link_libraries(patterns_support PUBLIC test_support)

shmq_add_test(bucket LIBRARIES patterns_support)
shmq_add_test(semaphore LIBRARIES patterns_support)
shmq_add_test(publish LIBRARIES patterns_support)
shmq_add_test(subscriptions LIBRARIES patterns_support)
shmq_add_test(event_loops)
