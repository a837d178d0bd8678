# find_package(wccl) gives these targets, wherever this tree has been moved:
#   wccl::cpp     <wccl.hpp>, static
#   wccl::c       <wccl.h>, shared
#   wccl::device  <wccl/device.h>, headers only

if(TARGET wccl::cpp)
  return()
endif()

get_filename_component(_wccl_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(wccl::cpp STATIC IMPORTED)
set_target_properties(wccl::cpp PROPERTIES
  IMPORTED_LOCATION "${_wccl_prefix}/lib/libwccl_cpp.a"
  IMPORTED_LINK_INTERFACE_LANGUAGES CXX
  INTERFACE_COMPILE_FEATURES cxx_std_17
  INTERFACE_LINK_LIBRARIES "pthread;dl;m")

add_library(wccl::c SHARED IMPORTED)
set_target_properties(wccl::c PROPERTIES IMPORTED_LOCATION "${_wccl_prefix}/lib/libwccl.so.0")

add_library(wccl::device INTERFACE IMPORTED)

set_target_properties(wccl::cpp wccl::c wccl::device PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_wccl_prefix}/include")
unset(_wccl_prefix)
