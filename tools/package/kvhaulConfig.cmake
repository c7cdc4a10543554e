# find_package(kvhaul) gives the target kvhaul::kvhaul.
if(NOT TARGET kvhaul::kvhaul)
  get_filename_component(_kvhaul_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(kvhaul::kvhaul SHARED IMPORTED)
  set_target_properties(kvhaul::kvhaul PROPERTIES
    IMPORTED_LOCATION "${_kvhaul_prefix}/lib/libkvhaul.so.@VERSION@"
    IMPORTED_SONAME libkvhaul.so.@VERSION@
    INTERFACE_INCLUDE_DIRECTORIES "${_kvhaul_prefix}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20)
  unset(_kvhaul_prefix)
endif()
