# shmq-bridge: a program of its own, so that nothing else needs hiredis.
pkg_check_modules(HIREDIS IMPORTED_TARGET hiredis)
if(NOT HIREDIS_FOUND)
  message(STATUS "hiredis was not found, so shmq-bridge will not be built")
  return()
endif()

add_executable(shmq-bridge
  address.c
  entry.c
  intake.c
  ledger.c
  link.c
  main.c
  pull.c
  push.c
  retry.c
  settle.c
  stream.c)
target_link_libraries(shmq-bridge PRIVATE shmq_tools_common PkgConfig::HIREDIS rt)
install(TARGETS shmq-bridge)
