if(NOT CMAKE_CXX_COMPILER OR CMAKE_CROSSCOMPILING)
  return()
endif()

# The header must be quiet under the stricter warnings that its users may have.
add_compile_options(-Wpedantic -Wconversion -Wsign-conversion)
shmq_add_test(channels)
shmq_add_test(streams_and_calls)
shmq_add_test(no_exceptions)
target_compile_options(cpp_no_exceptions PRIVATE -fno-exceptions -fno-rtti)
set_target_properties(cpp_no_exceptions PROPERTIES CXX_STANDARD 20)
