cmake_minimum_required(VERSION 3.20)
project(mpi_environment C)
enable_testing()

option(GPU_AWARE_MPI "The MPI library can read device memory" OFF)
find_program(MPIRUN mpirun REQUIRED)

add_executable(solver_test solver_test.c)
target_compile_definitions(solver_test PRIVATE GPU_AWARE_MPI=$<BOOL:${GPU_AWARE_MPI}>)

add_test(NAME vector_norm COMMAND solver_test norm)
add_test(NAME halo_exchange_MPI_2 COMMAND ${MPIRUN} -np 2 $<TARGET_FILE:solver_test> exchange)

# Open MPI otherwise refuses to run in a container, or on one core.
set_tests_properties(halo_exchange_MPI_2 PROPERTIES ENVIRONMENT
  "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1")
