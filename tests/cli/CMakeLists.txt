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
