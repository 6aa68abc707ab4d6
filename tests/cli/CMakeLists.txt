shmq_add_pytests()

foreach(helper holder slow_client tagger)
  add_executable(cli_${helper} ${helper}.c)
  target_link_libraries(cli_${helper} PRIVATE shmq::shmq)
  set_target_properties(cli_${helper} PROPERTIES
    OUTPUT_NAME ${helper}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
endforeach()

if(TARGET shmq-bridge)
  add_executable(cli_bridge_without_tls ${PROJECT_SOURCE_DIR}/tools/bridge/tls_absent.c)
  target_link_libraries(cli_bridge_without_tls PRIVATE shmq_bridge_objects)
  set_target_properties(cli_bridge_without_tls PROPERTIES
    OUTPUT_NAME bridge-without-tls
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
endif()
