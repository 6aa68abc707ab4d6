# What a wheel has beside the package's Python files. pyproject.toml asks for this component alone.
install(TARGETS shmq_python DESTINATION shmq COMPONENT wheel)
install(TARGETS shmq_program DESTINATION shmq/bin COMPONENT wheel)

# A wheel cannot hold links, so each shmq-VERB is a script.
get_target_property(verbs shmq_program SHMQ_VERBS)
foreach(verb IN LISTS verbs)
  set(script ${PROJECT_BINARY_DIR}/scripts/shmq-${verb})
  file(WRITE ${script} "#!/bin/sh\nexec \"$(dirname \"$(realpath \"$0\")\")/shmq\" ${verb} \"$@\"\n")
  install(PROGRAMS ${script} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endforeach()
