# What cmake --install gives beside the programs. No file holds the prefix, so all can be moved.
install(TARGETS shmq shmq_static EXPORT shmq INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/shmq TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/shmq)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(shmqConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT shmq NAMESPACE shmq:: FILE shmqTargets.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shmq)
install(FILES shmqConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/shmqConfigVersion.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shmq)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE prefix_to_headers)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE prefix_to_libraries)
configure_file(shmq.pc.in shmq.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmq.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

configure_file(${PROJECT_SOURCE_DIR}/docs/man/shmq.7 shmq.7 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmq.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/shmq/*.h)
add_custom_command(OUTPUT man3/shmq_version.3 # and a page for each other function
  COMMAND ${CMAKE_COMMAND} -DHEADERS=${PROJECT_SOURCE_DIR}/include/shmq -DOUTPUT=man3
    -DVERSION=${PROJECT_VERSION} -P ${CMAKE_CURRENT_SOURCE_DIR}/function_pages.cmake
  DEPENDS function_pages.cmake ${headers} VERBATIM)
add_custom_target(shmq_function_pages ALL DEPENDS man3/shmq_version.3)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man3 DESTINATION ${CMAKE_INSTALL_MANDIR})

if(SHMQ_BUILD_TOOLS)
  include(programs.cmake)
endif()
if(PROJECT_IS_TOP_LEVEL)
  install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC
    PATTERN man EXCLUDE PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)
  include(deb.cmake)
endif()
