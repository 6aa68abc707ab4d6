# One test for each pytest file, run against the Python package in this build.
if(NOT TARGET shmq_python)
  return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
if(SHMQ_SANITIZE)
  list(FILTER files EXCLUDE REGEX "/test_(install|pip|cpython|gevent).py$") # the last two fail under ASan
endif()
foreach(file ${files})
  cmake_path(GET file STEM name)
  string(REPLACE test_ python. name ${name})
  add_test(NAME ${name}
    COMMAND ${PROJECT_BINARY_DIR}/python/python -B -X dev -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 1200
    ENVIRONMENT SHMQ_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
