# Gives every test one tier of tools/dev as its label, and tells ctest what can run beside what.
# The patterns match names, which start with their folders. What no pattern names is in "test".
set(full "^model" "\\.long_" "^cli\\.bench_peers$")
set(check "^(crash|damage|docs|field|fuzz|install|rust|threads)(\\.|$)"
  "^cli\\.(bench|bridge|many_workers|monitoring|stopped_peer)"
  "^python\\.(cpython|gevent|install|pip|storms)$")
set(test "\\.short_") # even in a folder of "check"

# Most tests sleep much of the time, so tools/dev runs two for each core. These need a whole one.
set(busy "^(crash|damage|model|threads|install|rust)" "^python\\.(install|pip|storms)$" "^cli\\.bench")
# This one leaves no core to any other.
set(alone "^cli\\.many_workers$")
# These take gigabytes of /dev/shm, or read every segment in it, so they take turns.
set(greedy "^field\\.space$" "^cli\\.(bench|limit|stat|topic)")

# folders_under(FOLDER OUT): the folder, and all that it has added.
function(folders_under folder out)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  set(found ${folder})
  foreach(child IN LISTS children)
    folders_under(${child} below)
    list(APPEND found ${below})
  endforeach()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

foreach(patterns full check busy greedy)
  list(JOIN ${patterns} "|" ${patterns})
endforeach()

function(tier_of name out)
  set(tier test)
  if(name MATCHES "${full}")
    set(tier full)
  elseif(name MATCHES "${check}" AND NOT name MATCHES "${test}")
    set(tier check)
  endif()
  set(${out} ${tier} PARENT_SCOPE)
endfunction()

# CMake cannot set the properties of another folder's tests, but ctest can as it reads this folder.
set(script "")
folders_under(${PROJECT_SOURCE_DIR} folders)
foreach(folder IN LISTS folders)
  get_directory_property(names DIRECTORY ${folder} TESTS)
  foreach(name IN LISTS names)
    tier_of(${name} tier)
    set(properties "LABELS ${tier}")
    if(name MATCHES "${busy}")
      string(APPEND properties " PROCESSORS 2")
    endif()
    if(name MATCHES "${alone}")
      string(APPEND properties " RUN_SERIAL TRUE")
    endif()
    if(name MATCHES "${greedy}")
      string(APPEND properties " RESOURCE_LOCK shm COST 1") # first, or their queue would end the run
    endif()
    string(APPEND script "set_tests_properties([[${name}]] PROPERTIES ${properties})\n")
  endforeach()
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/properties.cmake "${script}")
set_directory_properties(PROPERTIES TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/properties.cmake)

# What the tier "test" needs built: all but the later tiers' folders and the benchmark's modules.
add_custom_target(tier_test)
get_property(storms GLOBAL PROPERTY SHMQ_STORMS)
add_dependencies(tier_test ${storms})
foreach(folder IN LISTS folders)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/tests OUTPUT_VARIABLE suite)
  tier_of(${suite} tier)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^(bench_|tier_test$)")
  if(targets AND tier STREQUAL "test")
    add_dependencies(tier_test ${targets})
  endif()
endforeach()
