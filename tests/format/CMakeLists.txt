shmq_add_pytests()

# Run only by generate.sh. It is built with the rest so that it keeps building.
add_executable(format_generate generate.c)
target_link_libraries(format_generate PRIVATE shmq::shmq)
set_target_properties(format_generate PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

add_executable(format_participant participant.c)
target_link_libraries(format_participant PRIVATE shmq::shmq)
set_target_properties(format_participant PROPERTIES
  OUTPUT_NAME participant
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
