# The shmq program, and the frame that it shares with the verbs that are programs of their own.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(shmq_tools_common STATIC
  common/actions.c
  common/help.c
  common/json.c
  common/kinds.c
  common/manual.c
  common/messages.c
  common/printer.c
  common/records.c
  common/sender.c
  common/settings.c
  common/signals.c
  common/suggest.c
  common/values.c
  common/verb.c
  ../src/os/bytes.c
  ../src/os/framing.c
  ../src/os/saved_list.c)
# The library hides its private names, so what the tools share with it from src/os is built again.
target_include_directories(shmq_tools_common PUBLIC
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(shmq_tools_common PRIVATE SHMQ_VERSION="${PROJECT_VERSION}")
target_link_libraries(shmq_tools_common PUBLIC shmq_static PkgConfig::BSD PkgConfig::JANSSON)

add_executable(shmq_program shmq.c)
set_target_properties(shmq_program PROPERTIES OUTPUT_NAME shmq)
target_link_libraries(shmq_program PRIVATE shmq_tools_common)
install(TARGETS shmq_program)

# What shmq-run and shmq-work share.
target_sources(shmq_program PRIVATE
  pipeline/failed.c
  pipeline/narration.c
  pipeline/running.c
  pipeline/stages.c
  pipeline/stopping.c)

# Builds sources, named from verbs/, into the program, and makes shmq-NAME a link to it. List the
# verb in shmq.c too.
function(shmq_add_verb name)
  set(link ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/shmq-${name})
  list(TRANSFORM ARGN PREPEND verbs/)
  target_sources(shmq_program PRIVATE ${ARGN})
  add_custom_command(TARGET shmq_program POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink shmq ${link} VERBATIM)
  install(FILES ${link} TYPE BIN)
  set_property(TARGET shmq_program APPEND PROPERTY SHMQ_VERBS ${name})
endfunction()

shmq_add_verb(create create.c)
shmq_add_verb(send send.c)
shmq_add_verb(recv recv.c)
shmq_add_verb(complete complete.c)
shmq_add_verb(stat stat/check.c stat/detail.c stat/diagnosis.c stat/json.c stat/latency.c stat/list.c
  stat/patterns.c stat/problems.c stat/prometheus.c stat/screen.c stat/stat.c stat/stream.c
  stat/stream_problems.c stat/survey.c stat/watch.c)
shmq_add_verb(peek peek.c)
shmq_add_verb(drain drain.c)
shmq_add_verb(save save.c)
shmq_add_verb(restore restore.c)
shmq_add_verb(rm rm.c)
shmq_add_verb(stream stream/errors.c stream/manage.c stream/recv.c stream/send.c stream/stream.c)
shmq_add_verb(topic topic/publish.c topic/topic.c)
shmq_add_verb(limit limit.c)
shmq_add_verb(run run.c)
shmq_add_verb(work work.c)
shmq_add_verb(call call.c)

add_subdirectory(bridge)
add_subdirectory(bench)
