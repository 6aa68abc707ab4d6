# libshmq, shared and static, from one set of objects. Each folder adds its own sources.
pkg_check_modules(SHMQ_BSD REQUIRED IMPORTED_TARGET libbsd libmd)

add_library(shmq_objects OBJECT)
set_target_properties(shmq_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  C_VISIBILITY_PRESET hidden)
target_include_directories(shmq_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(shmq_objects PRIVATE SHMQ_VERSION="${PROJECT_VERSION}")
if(SHMQ_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug)
  target_compile_definitions(shmq_objects PRIVATE SHMQ_ASSERTIONS)
endif()
target_compile_options(shmq_objects PRIVATE -fno-plt -fno-semantic-interposition -fno-lto)
# Intel's Skylake family does not cache decoded jumps that touch a 32-byte boundary.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(shmq_objects PRIVATE
    $<$<C_COMPILER_ID:GNU>:-Wa$<COMMA>>-mbranches-within-32B-boundaries)
endif()
target_link_libraries(shmq_objects PUBLIC Threads::Threads PkgConfig::SHMQ_BSD rt)

add_subdirectory(os)
add_subdirectory(object)
add_subdirectory(wait)
add_subdirectory(channel)
add_subdirectory(stream)
add_subdirectory(saving)
add_subdirectory(patterns)
add_subdirectory(supervisor)
add_subdirectory(python)

add_library(shmq SHARED $<TARGET_OBJECTS:shmq_objects> compat/release_0_1.c)
target_include_directories(shmq PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(shmq PRIVATE -fno-lto)
set_target_properties(shmq PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libshmq.map)
target_link_options(shmq PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libshmq.map)

# Hidden names in an archive still clash with a program's own, so the objects are joined into one
# and those names made local to it. That needs machine code, hence -fno-lto above.
add_custom_command(OUTPUT shmq.o
  COMMAND ${CMAKE_LINKER} -r -o shmq.o $<TARGET_OBJECTS:shmq_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden shmq.o
  DEPENDS shmq_objects $<TARGET_OBJECTS:shmq_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(shmq_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/shmq.o)
set_target_properties(shmq_static PROPERTIES
  OUTPUT_NAME shmq
  LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

foreach(library shmq shmq_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${SHMQ_BSD_LDFLAGS} pthread rt)
  add_library(shmq::${library} ALIAS ${library})
endforeach()
