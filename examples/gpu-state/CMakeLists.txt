cmake_minimum_required(VERSION 3.18)
project(gpu_state LANGUAGES CXX CUDA)

add_executable(memory_test memory_test.cu)

enable_testing()
foreach(name large_model large_batch)
  add_test(NAME ${name} COMMAND memory_test ${name})
  set_tests_properties(${name} PROPERTIES LABELS overlap)
endforeach()
foreach(name small_buffer start_server small_copy train_step)
  add_test(NAME ${name} COMMAND memory_test ${name})
  set_tests_properties(${name} PROPERTIES LABELS leak)
endforeach()
