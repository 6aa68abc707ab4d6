# shmq-bridge: a program of its own, so that nothing else needs hiredis.
pkg_check_modules(HIREDIS IMPORTED_TARGET hiredis)
if(NOT HIREDIS_FOUND)
  message(STATUS "hiredis was not found, so shmq-bridge will not be built")
  return()
endif()

# All but TLS, so that the tests can also link a bridge without it.
add_library(shmq_bridge_objects OBJECT
  address.c
  channel.c
  dead.c
  entry.c
  intake.c
  ledger.c
  link.c
  list.c
  main.c
  pull.c
  push.c
  requeue.c
  retry.c
  settle.c
  stream.c)
target_link_libraries(shmq_bridge_objects PUBLIC shmq_tools_common PkgConfig::HIREDIS)

pkg_check_modules(OPENSSL IMPORTED_TARGET openssl>=3)
if(OPENSSL_FOUND)
  add_executable(shmq-bridge tls.c)
  target_link_libraries(shmq-bridge PRIVATE PkgConfig::OPENSSL)
else()
  message(STATUS "OpenSSL 3 was not found, so shmq-bridge will refuse rediss://")
  add_executable(shmq-bridge tls_absent.c)
endif()
target_link_libraries(shmq-bridge PRIVATE shmq_bridge_objects)
install(TARGETS shmq-bridge)
