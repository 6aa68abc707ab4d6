# Somebody else's project. It fetches shmq if given -DREPOSITORY=URL, and otherwise finds it.
cmake_minimum_required(VERSION 3.22)
project(outside C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(shmq GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(shmq)
else()
  find_package(shmq 0.1 REQUIRED)
endif()

configure_file(main.c main.cpp COPYONLY)
foreach(library shmq shmq_static)
  add_executable(c_${library} main.c)
  add_executable(cpp_${library} ${CMAKE_CURRENT_BINARY_DIR}/main.cpp)
  target_link_libraries(c_${library} PRIVATE shmq::${library})
  target_link_libraries(cpp_${library} PRIVATE shmq::${library})
endforeach()
