cmake_minimum_required(VERSION 3.22)
project(shmq VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Crash-safe bounded message channels between processes")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

option(BUILD_TESTING "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(SHMQ_BUILD_EXAMPLES "Build the examples, even without the tests" OFF)
option(SHMQ_BUILD_TOOLS "Build the command-line tools" ${PROJECT_IS_TOP_LEVEL})
option(SHMQ_WERROR "Treat warnings as errors" OFF)
set(SHMQ_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(BSD REQUIRED IMPORTED_TARGET GLOBAL libbsd libmd)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(SHMQ_WERROR)
  add_compile_options(-Werror)
endif()
if(SHMQ_SANITIZE)
  add_compile_options(-fsanitize=${SHMQ_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHMQ_SANITIZE})
endif()

add_subdirectory(src)
if(SHMQ_BUILD_TOOLS)
  add_subdirectory(tools)
endif()

if(BUILD_TESTING OR SHMQ_BUILD_EXAMPLES)
  add_subdirectory(docs/examples)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
