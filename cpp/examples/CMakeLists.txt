# The examples. In a project of your own, start with find_package(gpuferry REQUIRED).
add_executable(gpuferry_example_sum sum_workers.cpp)
target_link_libraries(gpuferry_example_sum PRIVATE gpuferry::cpp)
target_compile_options(gpuferry_example_sum PRIVATE ${GPUFERRY_WARNINGS})

add_executable(gpuferry_example_minimal minimal.c)
target_link_libraries(gpuferry_example_minimal PRIVATE gpuferry::gpuferry)
target_compile_options(gpuferry_example_minimal PRIVATE ${GPUFERRY_WARNINGS})

if(UNIX)
  add_executable(gpuferry_example_forking_server forking_server.c)
  target_link_libraries(gpuferry_example_forking_server PRIVATE gpuferry::gpuferry)
  target_compile_options(gpuferry_example_forking_server PRIVATE ${GPUFERRY_WARNINGS})
endif()

set(short_examples
    group.c group.cpp host_ranges.cpp no_copy.cpp pausable_wait.c pausable_wait.cpp prepared_read.c
    prepared_read.cpp queue.c round_trip.c total.cpp tree.c)
foreach(file IN LISTS short_examples)
  string(MAKE_C_IDENTIFIER gpuferry_example_${file} target)
  add_executable(${target} ${file})
  target_link_libraries(${target} PRIVATE gpuferry::cpp)
  target_compile_options(${target} PRIVATE ${GPUFERRY_WARNINGS})
endforeach()
