# ThreadSanitizer goes with no other sanitizer, so these programs have their own copy of the library.
if(SHMQ_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

get_target_property(library_sources shmq_objects SOURCES)
list(FILTER library_sources EXCLUDE REGEX "/src/supervisor/")
get_target_property(support_sources test_support SOURCES)
list(TRANSFORM support_sources PREPEND ${PROJECT_SOURCE_DIR}/tests/)

add_compile_options(-fsanitize=thread -Wno-unused-parameter)
add_link_options(-fsanitize=thread LINKER:--wrap=mmap64,--wrap=munmap,--wrap=pthread_mutex_clocklock)
add_compile_definitions(SHMQ_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
link_libraries(PkgConfig::CMOCKA PkgConfig::BSD Threads::Threads)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

add_library(threads_support OBJECT one_mapping.c ../stream/support.c ${support_sources})
add_library(threads_library OBJECT ${library_sources})

# The planted bug: every release store is relaxed.
add_library(threads_weak_library OBJECT ${library_sources})
target_compile_options(threads_weak_library PRIVATE -w -U__ATOMIC_RELEASE -D__ATOMIC_RELEASE=__ATOMIC_RELAXED)
set_target_properties(threads_library threads_weak_library PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(name orderings streams)
  add_library(threads_${name}_test OBJECT ${name}.c)
  set(test $<TARGET_OBJECTS:threads_${name}_test> $<TARGET_OBJECTS:threads_support>)
  add_executable(threads_${name} ${test} $<TARGET_OBJECTS:threads_library>)
  add_executable(threads_${name}_weakened ${test} $<TARGET_OBJECTS:threads_weak_library>)
  add_test(NAME threads.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh
    $<TARGET_FILE:threads_${name}> $<TARGET_FILE:threads_${name}_weakened>)
  set_tests_properties(threads.${name} PROPERTIES TIMEOUT 600)
endforeach()
