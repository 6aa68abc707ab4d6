# shmq_add_example(NAME): build NAME.c into bin/examples/NAME, against the public header alone.
function(shmq_add_example name)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE shmq::shmq)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)
endfunction()

shmq_add_example(camera)
shmq_add_example(consumer)
shmq_add_example(producer)
shmq_add_example(event_loop)
shmq_add_example(fan_in)
shmq_add_example(limits)
shmq_add_example(publisher)
shmq_add_example(subscriber)
shmq_add_example(cond_hang)
target_link_libraries(example_cond_hang PRIVATE Threads::Threads)
shmq_add_example(shout)
shmq_add_example(squares)
