shmq_add_pytests()

set(objects $<TARGET_OBJECTS:shmq_objects>)
if(TARGET shmq_python)
  list(APPEND objects $<TARGET_OBJECTS:shmq_python>)
endif()
file(GENERATE OUTPUT objects.txt CONTENT "$<JOIN:${objects},\n>\n")
