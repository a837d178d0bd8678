# find_package(rccl) gives wccl in place of RCCL, as roc::rccl or rccl, wherever this tree has been
# moved. Both <rccl/rccl.h> and <rccl.h> are found.

get_filename_component(_rccl_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(rccl_INCLUDE_DIRS "${_rccl_prefix}/include" "${_rccl_prefix}/include/rccl")
set(rccl_LIBRARIES roc::rccl)

foreach(_rccl_name roc::rccl rccl)
  if(NOT TARGET ${_rccl_name})
    add_library(${_rccl_name} SHARED IMPORTED)
    set_target_properties(${_rccl_name} PROPERTIES
      IMPORTED_LOCATION "${_rccl_prefix}/lib/librccl.so.1"
      INTERFACE_INCLUDE_DIRECTORIES "${rccl_INCLUDE_DIRS}")
  endif()
endforeach()
unset(_rccl_prefix)
