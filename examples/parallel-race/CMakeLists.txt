cmake_minimum_required(VERSION 3.20)
project(parallel_race C)
enable_testing()

add_executable(conv_test conv_test.c)
configure_file(kernels.db kernels.db COPYONLY)

# The longest test starts first.
add_test(NAME db_compact COMMAND conv_test compact)
set_tests_properties(db_compact PROPERTIES COST 10)

add_test(NAME tensor_copy COMMAND conv_test tensor)
foreach(kernel conv_forward conv_backward batch_norm pooling softmax)
  add_test(NAME ${kernel} COMMAND conv_test ${kernel})
endforeach()
foreach(operation cast scale transpose)
  add_test(NAME tensor_${operation} COMMAND conv_test tensor)
endforeach()
