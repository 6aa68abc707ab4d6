# The programs' man pages, which they print themselves, and their completion.
get_target_property(verbs shmq_program SHMQ_VERBS)
set(programs shmq_program)
foreach(verb bridge bench)
  if(TARGET shmq-${verb})
    list(APPEND verbs ${verb})
    list(APPEND programs shmq-${verb})
  endif()
endforeach()

if(CMAKE_CROSSCOMPILING)
  message(STATUS "The programs cannot run here, so their man pages will not be made")
else()
  set(pages)
  foreach(verb "" ${verbs})
    string(JOIN - name shmq ${verb})
    set(page ${CMAKE_CURRENT_BINARY_DIR}/${name}.1)
    add_custom_command(OUTPUT ${page}
      COMMAND shmq_program ${verb} --print-manual > ${page}
      DEPENDS ${programs} VERBATIM)
    list(APPEND pages ${page})
  endforeach()
  add_custom_target(shmq_manuals ALL DEPENDS ${pages})
  install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

list(TRANSFORM verbs PREPEND shmq- OUTPUT_VARIABLE commands)
list(JOIN commands " " commands)
configure_file(shmq.zsh _shmq @ONLY)
configure_file(shmq.bash shmq @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_shmq
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)

# bash-completion loads the file that has the command's name.
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmq DESTINATION ${completions})
foreach(verb ${verbs})
  file(CREATE_LINK shmq ${CMAKE_CURRENT_BINARY_DIR}/shmq-${verb} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmq-${verb} DESTINATION ${completions})
endforeach()
