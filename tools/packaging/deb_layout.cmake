# Run by cpack on the staged files: arranges them as Debian expects.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)

file(RENAME ${share}/doc/shmq/LICENSE ${share}/doc/shmq/copyright)
if(EXISTS ${share}/zsh/site-functions)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
endif()
execute_process(COMMAND gzip -9 --no-name --recursive ${share}/man COMMAND_ERROR_IS_FATAL ANY)

# Whatever the builder's umask.
execute_process(COMMAND chmod -R u=rwX,go=rX ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
