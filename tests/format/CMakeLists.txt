shmq_add_pytests()

# Run only by generate.sh. They are built with the rest so that they keep building.
foreach(name generate generate_streams)
  add_executable(format_${name} ${name}.c)
  target_link_libraries(format_${name} PRIVATE shmq::shmq)
  set_target_properties(format_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
endforeach()

add_executable(format_participant participant.c)
target_link_libraries(format_participant PRIVATE shmq::shmq)
set_target_properties(format_participant PROPERTIES
  OUTPUT_NAME participant
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

# The tests build it against release 0.1. This is for the project's warnings and linters.
add_library(format_copier OBJECT copier.c)
target_link_libraries(format_copier PRIVATE shmq::shmq)
