# The notices of the libraries whose code a wheel holds. They are those of the copies that it is built from.
set(notices ${SKBUILD_METADATA_DIR}/licenses/bundled)

# Takes the first file that the patterns match.
function(nearcode_install_notice name)
  file(GLOB found ${ARGN})
  if(NOT found)
    message(WARNING "The wheel will lack the licence of ${name}: there is none at ${ARGN}")
    return()
  endif()
  list(GET found 0 file)
  file(REAL_PATH ${file} file)
  install(FILES ${file} DESTINATION ${notices} RENAME ${name}.txt COMPONENT runtime)
endfunction()

foreach(package libaec libcli11 libfast-float libfmt libhdf5 libhwy libxxhash nlohmann-json3 zlib1g)
  nearcode_install_notice(${package} /usr/share/doc/${package}-dev/copyright)
endforeach()
nearcode_install_notice(nanobind ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)

# nanobind ships the licence of its hash map only as the comment that opens the header.
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" "#ifndef" length)
string(SUBSTRING "${header}" 0 ${length} comment)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt "${comment}")
nearcode_install_notice(robin-map ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt)

if(NEARCODE_CUDA)
  set(toolkit ${CUDAToolkit_BIN_DIR}/..)
  nearcode_install_notice(cuda ${toolkit}/EULA.txt ${toolkit}/dist-info/nvidia_cuda_runtime-*/licenses/License.txt)
  nearcode_install_notice(cccl ${toolkit}/EULA.txt ${toolkit}/dist-info/nvidia_cuda_cccl-*/licenses/License.txt)
endif()
