pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(test_support STATIC
  support/channel.c
  support/child.c
  support/fixture.c
  support/peers.c)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC shmq::shmq PkgConfig::CMOCKA PkgConfig::BSD Threads::Threads)

# See support/simulation.h. These programs hold the library's objects, and see its private headers.
add_library(test_simulation STATIC support/simulation.c)
target_include_directories(test_simulation PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_simulation PUBLIC shmq_objects)
target_sources(test_simulation INTERFACE $<TARGET_OBJECTS:shmq_objects>)
target_link_options(test_simulation INTERFACE
  LINKER:--wrap=clock_gettime,--wrap=pthread_mutex_clocklock,--wrap=syscall,--wrap=mmap64
  LINKER:--wrap=getauxval)

# shmq_add_test(NAME [TIMEOUT seconds] [SOURCES more.c...] [LIBRARIES more...]): build the cmocka
# program NAME.c or NAME.cpp as the target FOLDER_NAME, and run it as the test FOLDER.NAME.
function(shmq_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "SOURCES;LIBRARIES")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB source ${name}.c ${name}.cpp)
  add_executable(${folder}_${name} ${source} ${arg_SOURCES})
  target_link_libraries(${folder}_${name} PRIVATE test_support ${arg_LIBRARIES})
  # cmocka passes every test a state, which these tests have no use for.
  target_compile_options(${folder}_${name} PRIVATE -Wno-unused-parameter)
  set_target_properties(${folder}_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
  add_test(NAME ${folder}.${name} COMMAND ${folder}_${name})
  set_tests_properties(${folder}.${name} PROPERTIES TIMEOUT ${arg_TIMEOUT})
endfunction()

# shmq_add_storm_lengths(NAME SHORT LONG): run the program of shmq_add_test(NAME) also as the tests
# FOLDER.short_NAME and FOLDER.long_NAME, in the first tier and the last, with these many kills.
function(shmq_add_storm_lengths name short long)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  foreach(length short long)
    add_test(NAME ${folder}.${length}_${name} COMMAND ${folder}_${name})
    set_tests_properties(${folder}.${length}_${name} PROPERTIES
      TIMEOUT 1800 ENVIRONMENT SHMQ_STORM_KILLS=${${length}})
  endforeach()
  set_property(GLOBAL APPEND PROPERTY SHMQ_STORMS ${folder}_${name})
endfunction()

find_program(SHMQ_PYTHON python3 HINTS /usr/bin REQUIRED)
set(SHMQ_TEST_PATH "" CACHE PATH "A folder with programs that tests need, such as promtool")

# shmq_add_pytests(): run each test_NAME.py here as the test FOLDER.NAME, against this build's tools.
function(shmq_add_pytests)
  set(environment SHMQ_BIN=set:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  if(SHMQ_TEST_PATH)
    list(APPEND environment PATH=path_list_append:${SHMQ_TEST_PATH})
  endif()
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file ${files})
    cmake_path(GET file STEM name)
    string(REGEX REPLACE ^test_ ${folder}. name ${name})
    add_test(NAME ${name} COMMAND ${SHMQ_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT_MODIFICATION "${environment}")
  endforeach()
endfunction()

if(SHMQ_BUILD_TOOLS)
  add_test(NAME demo COMMAND ${PROJECT_SOURCE_DIR}/docs/examples/demo.sh
    ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_SOURCE_DIR}/include/shmq/shmq.h)
  set_tests_properties(demo PROPERTIES TIMEOUT 120)
endif()

# Each folder with a CMakeLists.txt is a suite. Some need the tools.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_ITEM suites tiers)
if(NOT SHMQ_BUILD_TOOLS)
  list(REMOVE_ITEM suites cli docs format install)
endif()
foreach(suite IN LISTS suites)
  add_subdirectory(${suite})
endforeach()
add_subdirectory(tiers) # last, so that it sees every test
