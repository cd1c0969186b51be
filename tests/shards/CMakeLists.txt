nearcode_add_test(shards_test library_test.cpp)

if(NEARCODE_CLI)
  nearcode_add_test(mpirun_test mpirun_test.cpp)
  add_dependencies(mpirun_test nearcode_cli)
  if(TARGET nearcode_mpi)
    target_compile_definitions(mpirun_test PRIVATE NEARCODE_MPIRUN="${MPIEXEC_EXECUTABLE}")
  endif()
endif()
