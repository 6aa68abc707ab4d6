# The models are the same whatever the build.
if(NOT SHMQ_SANITIZE)
  add_test(NAME model COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh channel)
  add_test(NAME model.stream COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh stream)
  add_test(NAME model.forward COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh forward)
  set_tests_properties(model model.forward model.stream PROPERTIES TIMEOUT 1800 SKIP_RETURN_CODE 77)
endif()
