# The Python package, put together in python/shmq of the build tree.
set(SHMQ_PYTHON_INSTALL_DIR "" CACHE STRING
  "The package's parent folder, relative to the prefix. Empty: where the interpreter looks")

# Unless told, it is built wherever it can be, and for the system's Python before any other.
if((DEFINED SHMQ_BUILD_PYTHON AND NOT SHMQ_BUILD_PYTHON)
    OR (NOT DEFINED SHMQ_BUILD_PYTHON AND (NOT PROJECT_IS_TOP_LEVEL OR CMAKE_CROSSCOMPILING)))
  return()
endif()
if(SHMQ_SANITIZE AND (NOT CMAKE_C_COMPILER_ID STREQUAL GNU OR SHMQ_SANITIZE MATCHES thread))
  message(STATUS "Leaving out the Python package: of the sanitizers, it takes GCC's ASan and UBSan")
  return()
endif()
if(SHMQ_BUILD_PYTHON)
  set(required REQUIRED)
endif()
find_program(Python3_EXECUTABLE python3 HINTS /usr/bin)
find_package(Python3 3.10 ${required} COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
  message(STATUS "Leaving out the Python package: it needs Python 3.10 or later, with its headers")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/shmq)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python3_add_library(shmq_python MODULE WITH_SOABI ${sources})
set_target_properties(shmq_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package}
  C_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${exports})
target_link_libraries(shmq_python PRIVATE shmq_objects m)
target_link_options(shmq_python PRIVATE LINKER:--version-script=${exports})

file(GLOB modules CONFIGURE_DEPENDS shmq/*.py shmq/*.pyi shmq/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  configure_file(${module} ${package} COPYONLY)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC) # for python -m shmq

# python/python is an interpreter that finds this build's package, for the tests and the benchmark.
# It also finds the benchmark's peers from PyPI, if pip has put them in python/peers.
if(SHMQ_SANITIZE MATCHES address)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
    OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(sanitized "LD_PRELOAD='${asan}' ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc")
endif()
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/python/python
  CONTENT "#!/bin/sh
export PYTHONPATH='${PROJECT_BINARY_DIR}/python:${PROJECT_BINARY_DIR}/python/peers'
${sanitized} exec '${Python3_EXECUTABLE}' \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
    WORLD_READ WORLD_EXECUTE)

# The folder depends on the prefix, which `cmake --install --prefix` and CPack change.
set(site ${SHMQ_PYTHON_INSTALL_DIR})
if(NOT site)
  install(CODE "execute_process(
    COMMAND \"${Python3_EXECUTABLE}\" -I \"${CMAKE_CURRENT_SOURCE_DIR}/site_folder.py\"
      \"\${CMAKE_INSTALL_PREFIX}\"
    OUTPUT_VARIABLE shmq_python_site COMMAND_ERROR_IS_FATAL ANY)")
  set(site "\${shmq_python_site}")
endif()
install(TARGETS shmq_python DESTINATION ${site}/shmq)
install(FILES ${modules} DESTINATION ${site}/shmq)
