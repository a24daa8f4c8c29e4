# What `cmake --install` and CPack put in place. Every path in it is relative, so a prefix can move.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/rondo")

# Libraries from a cluster's modules are found where the build found them.
set_target_properties(rondo PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS rondo EXPORT rondo LIBRARY INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/rondo TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN "*.sh" EXCLUDE PATTERN build EXCLUDE)

# The quick start does not build the GPU back end on a host without a GPU.
if(TARGET rondo_cuda)
    install(TARGETS rondo_cuda rondo_cuda_qualify
            DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT cuda OPTIONAL)
    install(CODE [[
        if(NOT EXISTS "$<TARGET_FILE:rondo_cuda>")
            message(NOTICE "This rondo will run on the CPU only, because its GPU back end has not "
                           "been built. To have it, run 'cmake --build' and install again.")
        endif()]] COMPONENT cuda)
endif()

if(TARGET rondo_cli)
    file(RELATIVE_PATH to_library "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_target_properties(rondo_cli PROPERTIES
        INSTALL_RPATH "$ORIGIN/${to_library}" INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS rondo_cli RUNTIME)
    install(FILES "${PROJECT_BINARY_DIR}/cli/rondo.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
    install(FILES "${PROJECT_BINARY_DIR}/cli/rondo.bash" RENAME rondo
            DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
endif()

# librondo's own dependencies are private, so the exported target is all that the config needs.
install(EXPORT rondo NAMESPACE rondo:: FILE rondoConfig.cmake DESTINATION "${config_folder}")
write_basic_package_version_file(rondoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/rondoConfigVersion.cmake" DESTINATION "${config_folder}")

file(RELATIVE_PATH to_headers
     "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/rondo.pc.in rondo.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/rondo.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# Module files are for one compiler and machine, so they lie with the libraries.
if(TARGET rondo_fortran)
    set(module_folder "${CMAKE_INSTALL_LIBDIR}/fortran/rondo")
    set_target_properties(rondo_fortran PROPERTIES
        INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS rondo_fortran EXPORT rondo LIBRARY INCLUDES DESTINATION "${module_folder}")
    install(DIRECTORY "${PROJECT_BINARY_DIR}/modules/" DESTINATION "${module_folder}")
    configure_file(cmake/rondo-fortran.pc.in rondo-fortran.pc @ONLY)
    install(FILES "${PROJECT_BINARY_DIR}/rondo-fortran.pc"
            DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()

# Two packages, so that a host without a GPU needs no CUDA.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The rondo project" CACHE STRING "The maintainer named in the .deb")
set(CPACK_PACKAGE_DESCRIPTION "The rondo command, and librondo with its headers.")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME rondo)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS mpi-default-bin)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "mpi-default-dev, rondo-cuda")
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME rondo-cuda)
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "rondo (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The GPU back end. It needs NVIDIA's driver, cuBLAS and NCCL.")
include(CPack)
