# Rust is optional, and its programs cannot load a library that was built with sanitizers.
find_program(SHMQ_CARGO cargo)
if(NOT SHMQ_CARGO OR SHMQ_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT SHMQ_BUILD_TOOLS
    OR NOT CMAKE_CXX_COMPILER OR NOT TARGET shmq_python)
  return()
endif()

# The first two stages of test_chain.py.
add_executable(rust_source source.c)
add_executable(rust_relay relay.cpp)
foreach(stage rust_source rust_relay)
  target_link_libraries(${stage} PRIVATE shmq::shmq)
  set_target_properties(${stage} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
endforeach()

shmq_add_pytests()
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES
  ENVIRONMENT "SHMQ_CARGO=${SHMQ_CARGO};SHMQ_VERSION=${PROJECT_VERSION}"
  RESOURCE_LOCK cargo) # they share a copy of the sources
