shmq_add_pytests()

add_executable(cli_holder holder.c)
target_link_libraries(cli_holder PRIVATE shmq::shmq)
set_target_properties(cli_holder PROPERTIES
  OUTPUT_NAME holder
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

add_executable(cli_tagger tagger.c)
target_link_libraries(cli_tagger PRIVATE shmq::shmq)
set_target_properties(cli_tagger PROPERTIES
  OUTPUT_NAME tagger
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

if(TARGET shmq-bridge)
  add_executable(cli_bridge_without_tls ${PROJECT_SOURCE_DIR}/tools/bridge/tls_absent.c)
  target_link_libraries(cli_bridge_without_tls PRIVATE shmq_bridge_objects)
  set_target_properties(cli_bridge_without_tls PROPERTIES
    OUTPUT_NAME bridge-without-tls
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
endif()
