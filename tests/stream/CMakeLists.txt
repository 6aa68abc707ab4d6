add_library(stream_support STATIC support.c)
target_link_libraries(stream_support PUBLIC test_support)

foreach(name creation ending messages reserve slow_readers stat subscriptions waits)
  shmq_add_test(${name} LIBRARIES stream_support)
endforeach()
