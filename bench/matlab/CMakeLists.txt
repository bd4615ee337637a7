# The benchmark from Octave. tests/matlab adds this folder, because it runs from matlab-tests as the suites `bench`,
# `benchFiles` and `benchTrees`.

gpuferry_copy_files(matlab_bench_functions "${CMAKE_CURRENT_SOURCE_DIR}" "${kit}/bench" *.m)

gpuferry_add_mex(matlab_bench_c_call "${kit}/bench/timeCCall" time_c_call.c)
target_link_libraries(matlab_bench_c_call mxgpu gpuferry::gpuferry)
set_target_properties(matlab_bench_c_call PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH "$ORIGIN/../gpu package/gpuferry/bin;$ORIGIN/../mxgpu")

gpuferry_add_mex(matlab_bench_loop_step "${kit}/bench/loopStep" loop_step.cpp ../native/gpu.cpp)
target_include_directories(matlab_bench_loop_step PRIVATE ../native "${PROJECT_SOURCE_DIR}/tests/common")
target_link_libraries(matlab_bench_loop_step mxgpu ${CMAKE_DL_LIBS})
set_target_properties(matlab_bench_loop_step PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../mxgpu")
include(../Kernels.cmake)
gpuferry_bench_kernels(matlab_bench_loop_step "${kit}/bench/kernels.ptx")

add_matlab_test(sim bench_rehearsal "${kit}/run" sim bench benchFiles benchTrees)
