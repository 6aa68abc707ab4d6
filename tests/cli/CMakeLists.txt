# One test for each pytest file, run against the tools in this build.
find_program(SHMQ_PYTHON python3 HINTS /usr/bin REQUIRED)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  string(REPLACE test_ cli. name ${name})
  add_test(NAME ${name} COMMAND ${SHMQ_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 300
    ENVIRONMENT SHMQ_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()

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
