# What both back ends share. Each has its list, with its kernels, in cmake/.
target_sources(nearcode_objects PRIVATE
  codec_jobs.cpp
  context.cpp
  copy.cpp
  dense/sets.cpp
  devices.cpp
  filter.cpp
  frame.cpp
  kmeans_tasks.cpp
  labels.cpp
  lanes.cpp
  lists.cpp
  memory.cpp
  names.cpp
  pipeline.cpp
  plan.cpp
  range.cpp
  range_collector.cpp
  refusals.cpp
  row_lists.cpp
  segments.cpp
  site.cpp
  thread_pool.cpp)
set_source_files_properties(names.cpp TARGET_DIRECTORY nearcode_objects
  PROPERTIES COMPILE_DEFINITIONS NEARCODE_VERSION="${PROJECT_VERSION}")
