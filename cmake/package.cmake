# What is installed beside the programs, and the Debian package.

# Install what `coracle ARGN` prints as `path`.
function(install_output path)
    set(file ${PROJECT_BINARY_DIR}/generated/${path})
    get_filename_component(folder ${path} DIRECTORY)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
    list(JOIN ARGN " " arguments)
    install(CODE "execute_process(COMMAND \"$<TARGET_FILE:coracle>\" ${arguments} OUTPUT_FILE \"${file}\"
                                  COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()

install_output(man/man1/coracle.1 manual)
install_output(bash-completion/completions/coracle completion bash)
install_output(fish/vendor_completions.d/coracle.fish completion fish)
# Debian's zsh looks in one folder under /usr, and in another under /usr/local.
install_output(zsh/site-functions/_coracle completion zsh)
install(CODE "if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(zsh \"\$ENV{DESTDIR}/usr/share/zsh\")
    file(INSTALL \"\${zsh}/site-functions/_coracle\" DESTINATION /usr/share/zsh/vendor-completions)
    file(REMOVE \"\${zsh}/site-functions/_coracle\")
endif()")
install(FILES packaging/coracle@.service DESTINATION lib/systemd/system)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The coracle project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Kubernetes as one small program")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The API server, controllers, scheduler, real containers, Services and DNS,\nfor testing operators and for running them on small machines.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, catatonit, conmon, crun, nftables, slirp4netns, tzdata, uidmap")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "kubernetes-client")
include(CPack)
