# The model is the same whatever the build.
if(NOT SHMQ_SANITIZE)
  add_test(NAME model COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh)
  set_tests_properties(model PROPERTIES TIMEOUT 1800 SKIP_RETURN_CODE 77)
endif()
