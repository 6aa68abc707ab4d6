# shmq-bench, and a module for each peer whose headers are installed.
add_executable(shmq-bench
  library.c
  machine.c
  main.c
  payload.c
  placement.c
  process.c
  results.c
  round_trip.c
  table.c
  throughput.c
  transport.c
  trial.c
  cases/all.c
  cases/bridge.c
  cases/coordination.c
  cases/crowds.c
  cases/jobs.c
  cases/limits.c
  cases/lines.c
  cases/pipelines.c
  cases/python.c
  cases/recovery.c
  cases/saving.c
  cases/scaling.c
  cases/speed.c
  cases/streams.c
  cases/waiting.c
  peers/bare.c
  peers/call.c
  peers/channel.c
  peers/kernel.c
  peers/stream.c
  peers/textbook.c)
target_include_directories(shmq-bench
  PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src PRIVATE ..)
# The frame is linked as a bare archive: its target would bring the static libshmq with it, and the
# benchmark must measure the shared one.
target_link_libraries(shmq-bench PRIVATE $<TARGET_FILE:shmq_tools_common>
  shmq::shmq PkgConfig::BSD PkgConfig::JANSSON Threads::Threads rt ${CMAKE_DL_LIBS})
add_dependencies(shmq-bench shmq_tools_common shmq_program)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(shmq-bench PROPERTIES ENABLE_EXPORTS ON INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS shmq-bench)

# shmq_add_bench_module(NAME SOURCE [LIBRARY...]): code that module_symbol() loads. It may call the
# benchmark's helpers. It is never installed, so nothing that is installed depends on a peer.
function(shmq_add_bench_module name source)
  add_library(bench_${name} MODULE ${source})
  target_link_libraries(bench_${name} PRIVATE shmq-bench ${ARGN})
  set_target_properties(bench_${name} PROPERTIES
    PREFIX ""
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/shmq-bench)
endfunction()

if(CMAKE_CXX_COMPILER)
  shmq_add_bench_module(cpp peers/cpp.cpp shmq::shmq)
endif()

find_path(BOOST_HEADERS boost/interprocess/ipc/message_queue.hpp)
if(CMAKE_CXX_COMPILER AND BOOST_HEADERS)
  shmq_add_bench_module(boost peers/boost.cpp Threads::Threads rt)
  target_include_directories(bench_boost SYSTEM PRIVATE ${BOOST_HEADERS})
endif()

pkg_check_modules(ZEROMQ QUIET IMPORTED_TARGET libzmq)
if(ZEROMQ_FOUND)
  shmq_add_bench_module(zeromq peers/zeromq.c PkgConfig::ZEROMQ)
endif()

file(GLOB iceoryx_folders /usr/include/iceoryx/v2.0.* /usr/local/include/iceoryx/v2.0.*)
find_path(ICEORYX_HEADERS iceoryx_binding_c/publisher.h PATHS ${iceoryx_folders})
find_library(ICEORYX_LIBRARY iceoryx_binding_c)
if(ICEORYX_HEADERS AND ICEORYX_LIBRARY)
  shmq_add_bench_module(iceoryx peers/iceoryx.c ${ICEORYX_LIBRARY})
  target_include_directories(bench_iceoryx SYSTEM PRIVATE ${ICEORYX_HEADERS})
endif()

# No distribution packages these two. Name the prefix that they are in with CMAKE_PREFIX_PATH.
find_path(AERON_HEADERS aeronc.h PATH_SUFFIXES aeron)
find_library(AERON_LIBRARY aeron)
find_program(AERON_DRIVER aeronmd)
if(AERON_HEADERS AND AERON_LIBRARY AND AERON_DRIVER)
  shmq_add_bench_module(aeron peers/aeron.c ${AERON_LIBRARY})
  target_include_directories(bench_aeron SYSTEM PRIVATE ${AERON_HEADERS})
  target_compile_definitions(bench_aeron PRIVATE AERON_DRIVER="${AERON_DRIVER}")
endif()

find_path(ICEORYX2_HEADERS iox2/iceoryx2.h PATH_SUFFIXES iceoryx2/v0.9.3)
find_library(ICEORYX2_LIBRARY iceoryx2_ffi_c)
if(ICEORYX2_HEADERS AND ICEORYX2_LIBRARY)
  foreach(name iceoryx2 iceoryx2_call)
    shmq_add_bench_module(${name} peers/${name}.c ${ICEORYX2_LIBRARY})
    target_include_directories(bench_${name} SYSTEM PRIVATE ${ICEORYX2_HEADERS})
  endforeach()
endif()

pkg_check_modules(BENCH_HIREDIS QUIET IMPORTED_TARGET hiredis)
if(BENCH_HIREDIS_FOUND)
  shmq_add_bench_module(redis peers/redis.c PkgConfig::BENCH_HIREDIS)
  shmq_add_bench_module(bridge peers/bridge.c PkgConfig::BENCH_HIREDIS shmq::shmq)
  add_dependencies(bench_bridge shmq-bridge)
endif()

if(TARGET shmq_python)
  foreach(script objects.py queues.py)
    configure_file(peers/${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/shmq-bench/${script} COPYONLY)
  endforeach()
  add_dependencies(shmq-bench shmq_python)
endif()
