# The M tests, in Octave. They run from matlab-tests, a folder of the build tree that can be moved to a machine with
# no compiler: see `run`.
if(NOT WIN32)
  add_test(NAME host.matlab_gateway_has_no_circle COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check-circles"
                                                          "${PROJECT_SOURCE_DIR}/mex/gateway")
  set_tests_properties(host.matlab_gateway_has_no_circle PROPERTIES LABELS host)
endif()

set(kit "${PROJECT_BINARY_DIR}/matlab-tests")
set(mex "${PROJECT_SOURCE_DIR}/mex")
set(zip "${kit}/gpuferry.zip")
if(GPUFERRY_BUILD_MATLAB AND CMAKE_HOST_UNIX)
  set(library "${PROJECT_BINARY_DIR}/${library}")
  file(GLOB_RECURSE shipped CONFIGURE_DEPENDS "${mex}/*.m" "${mex}/*.[ch]" "${mex}/*.inc" "${mex}/*.json"
       "${mex}/*.txt" "${mex}/PKG_*")
  add_custom_command(
    OUTPUT "${zip}"
    COMMAND "${mex}/package" ${system} "${zip}" "${library}" "${GPUFERRY_COMMAND}"
    DEPENDS ${shipped} "${mex}/package" "${mex}/prebuilt/build" "${library}" "${GPUFERRY_COMMAND}"
            "${PROJECT_SOURCE_DIR}/include/gpuferry.h"
    VERBATIM)
  add_custom_target(matlab_zip ALL DEPENDS "${zip}")
  add_dependencies(matlab_zip gpuferry_library)
  add_subdirectory(../prebuilt prebuilt)
endif()

if(NOT GPUFERRY_BUILD_MATLAB OR NOT GPUFERRY_INTERPRETER STREQUAL "Octave" OR WIN32)
  foreach(backend host sim gpu)
    add_test(NAME ${backend}.matlab_needs_octave COMMAND "${CMAKE_COMMAND}" -E echo "skipped: no gateway for Octave")
    set_tests_properties(${backend}.matlab_needs_octave PROPERTIES LABELS ${backend} SKIP_REGULAR_EXPRESSION skipped)
  endforeach()
  return()
endif()

set(MXGPU_DIR "${kit}/mxgpu")
add_subdirectory(../mxgpu mxgpu)

gpuferry_copy_files(matlab_tests "${CMAKE_CURRENT_SOURCE_DIR}" "${kit}" *.m run unpack adapt)
gpuferry_copy_files(mxgpu_header "${CMAKE_CURRENT_SOURCE_DIR}/../mxgpu/gpu" "${MXGPU_DIR}/gpu" *.h)
gpuferry_copy_files(matlab_manual "${PROJECT_SOURCE_DIR}/docs" "${kit}/manual/docs" *.md)
configure_file("${PROJECT_SOURCE_DIR}/README.md" "${kit}/manual/README.md" COPYONLY)

# The packages under test are installed as a user's is: zipped, unzipped and set up.
add_custom_command(
  OUTPUT unpacked
  COMMAND "${kit}/unpack"
  COMMAND "${CMAKE_COMMAND}" -E touch unpacked
  DEPENDS "${zip}" unpack support/pretendToolbox.m ../mxgpu/gpu/mxGPUArray.h mxgpu
  COMMENT "Setting up the MATLAB packages under test"
  VERBATIM)
add_custom_target(matlab_packages ALL DEPENDS unpacked)
add_dependencies(matlab_packages matlab_zip matlab_tests matlab_manual mxgpu_header)

# What lets Octave load the prebuilt MEX file: see `adapt`.
add_library(octave_libmx SHARED ../prebuilt/octave.c ../prebuilt/octave_differences.c)
target_compile_options(octave_libmx PRIVATE ${GPUFERRY_WARNINGS})
target_link_libraries(octave_libmx PRIVATE gpuferry_octave)
set_target_properties(octave_libmx PROPERTIES OUTPUT_NAME mx LIBRARY_OUTPUT_DIRECTORY "$<1:${kit}/support>")

# setup asks for no warnings, so the half of gpu.c that mex/ leaves out is compiled here too.
add_library(matlab_gpu_code OBJECT "${mex}/gateway/gpu.c")
target_compile_definitions(matlab_gpu_code PRIVATE GPUFERRY_MXGPU)
target_compile_options(matlab_gpu_code PRIVATE ${GPUFERRY_WARNINGS})
target_link_libraries(matlab_gpu_code PRIVATE mxgpu gpuferry::gpuferry)

foreach(program export_row_major export_foreign_tree foreign_rank)
  add_executable(${program} ${program}.c)
  target_compile_options(${program} PRIVATE ${GPUFERRY_WARNINGS})
  target_link_libraries(${program} PRIVATE gpuferry::gpuferry)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${kit}/support>"
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../host package/gpuferry/bin")
endforeach()

function(add_matlab_test backend name)
  add_test(NAME ${backend}.matlab_${name} COMMAND ${ARGN})
  set_tests_properties(
    ${backend}.matlab_${name} PROPERTIES LABELS ${backend} SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT
    "GPUFERRY_TEST_SIM_DRIVER=${GPUFERRY_SIM_DIR}")
endfunction()

foreach(backend host sim gpu)
  execute_process(COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run" --suites ${backend} OUTPUT_VARIABLE suites)
  separate_arguments(suites UNIX_COMMAND "${suites}")
  foreach(suite IN LISTS suites)
    add_matlab_test(${backend} ${suite} "${kit}/run" ${backend} ${suite})
  endforeach()
endforeach()
add_matlab_test(sim setupPrebuilt "${kit}/run" sim setupPrebuilt)
add_matlab_test(host on_prebuilt "${kit}/run" --prebuilt host values trees queues withoutToolbox)
add_matlab_test(sim on_prebuilt "${kit}/run" --prebuilt sim gpu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS run)
add_subdirectory("${PROJECT_SOURCE_DIR}/bench/matlab" bench)

add_matlab_test(host installed "${CMAKE_CURRENT_SOURCE_DIR}/run-installed" "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}")
if(NOT GPUFERRY_PREBUILT_DIR)
  add_matlab_test(host release "${CMAKE_COMMAND}" -E env "CARGO_TARGET_DIR=${GPUFERRY_CARGO_TARGET_DIR}"
                  "${CMAKE_CURRENT_SOURCE_DIR}/run-release" "${kit}" "${CMAKE_CURRENT_BINARY_DIR}/prebuilt/stand-in")
  set_tests_properties(host.matlab_release PROPERTIES LABELS long TIMEOUT 1800 PROCESSORS 2)
endif()
