# ThreadSanitizer goes with no other sanitizer, so these programs have their own copy of the library.
if(SHMQ_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

get_target_property(library_sources shmq_objects SOURCES)
list(FILTER library_sources EXCLUDE REGEX "/supervisor/")
get_target_property(support_sources test_support SOURCES)
list(TRANSFORM support_sources PREPEND ${PROJECT_SOURCE_DIR}/tests/)

add_compile_options(-fsanitize=thread -Wno-unused-parameter)
add_link_options(-fsanitize=thread LINKER:--wrap=mmap64,--wrap=munmap,--wrap=pthread_mutex_clocklock)
add_compile_definitions(SHMQ_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
link_libraries(PkgConfig::CMOCKA PkgConfig::BSD Threads::Threads)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

add_library(threads_test OBJECT orderings.c one_mapping.c ${support_sources})
add_executable(threads_orderings $<TARGET_OBJECTS:threads_test> ${library_sources})

# The planted bug: every release store is relaxed.
add_executable(threads_weakened $<TARGET_OBJECTS:threads_test> ${library_sources})
target_compile_options(threads_weakened PRIVATE -w -U__ATOMIC_RELEASE -D__ATOMIC_RELEASE=__ATOMIC_RELAXED)
set_target_properties(threads_orderings threads_weakened PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_test(NAME threads COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh
  $<TARGET_FILE:threads_orderings> $<TARGET_FILE:threads_weakened>)
set_tests_properties(threads PROPERTIES TIMEOUT 600)
