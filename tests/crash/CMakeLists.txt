add_library(storm_crew STATIC chaos.c storm/crew.c storm/history.c storm/ledger.c storm/writer.c)
target_link_libraries(storm_crew PUBLIC test_support)
shmq_add_test(storm TIMEOUT 900 LIBRARIES storm_crew)
shmq_add_storm_lengths(storm 1000 50000)
shmq_add_test(mixed_storm TIMEOUT 900 LIBRARIES storm_crew)
shmq_add_storm_lengths(mixed_storm 100 10000)
shmq_add_test(stream_storm TIMEOUT 900 SOURCES chaos.c stream_ledger.c)
shmq_add_storm_lengths(stream_storm 150 10000)
shmq_add_test(forward_storm TIMEOUT 900 SOURCES chaos.c)
shmq_add_storm_lengths(forward_storm 300 50000)

# The sweeps step the code that users run, so not a sanitizer's. They set x86-64 breakpoints.
if(SHMQ_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()

# An object library, so that its stand-ins for libc's clock are always linked in.
add_library(sweep_engine OBJECT engine/simtime.c engine/survey.c engine/sweep.c engine/tracee.c)
target_link_libraries(sweep_engine PUBLIC test_support ${CMAKE_DL_LIBS})

add_library(sweep_channel STATIC channel/actor.c channel/book.c channel/peer.c channel/scenario.c)
target_link_libraries(sweep_channel PUBLIC test_support)
target_compile_options(sweep_channel PRIVATE -Wno-unused-parameter)

# shmq_add_sweep(NAME [LIBRARIES more...]): a test that uses engine/sweep.h.
function(shmq_add_sweep name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  shmq_add_test(${name} TIMEOUT 900 LIBRARIES sweep_engine ${arg_LIBRARIES})
  target_link_options(crash_${name} PRIVATE LINKER:-z,now)
  set_tests_properties(crash.${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS sweep)
endfunction()

foreach(name attaching draining ending forwarding naming receiving recovering saving scheduling
    sending)
  shmq_add_sweep(${name} LIBRARIES sweep_channel)
endforeach()
target_link_libraries(crash_naming PRIVATE field_kinds)
foreach(name bucket semaphore topics)
  shmq_add_sweep(${name} LIBRARIES patterns_support)
endforeach()
shmq_add_sweep(calls LIBRARIES call_support)
foreach(name stream_reading stream_writing)
  shmq_add_sweep(${name} LIBRARIES stream_support)
endforeach()

find_program(SHMQ_PYTHON python3 HINTS /usr/bin REQUIRED)
add_test(NAME crash.planted_bugs
  COMMAND ${SHMQ_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/planted_bugs.py ${CMAKE_C_COMPILER}
    ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/bin/tests $<TARGET_OBJECTS:shmq_objects>
  COMMAND_EXPAND_LISTS)
set_tests_properties(crash.planted_bugs PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
