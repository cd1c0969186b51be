nearcode_add_test(engine_tests
  bound_test.cpp
  lanes_test.cpp
  memory_test.cpp
  names_test.cpp
  plan_test.cpp
  screen_model.cpp
  thread_pool_test.cpp)
