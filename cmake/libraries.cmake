find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
    glib-2.0>=2.74 libxxhash libevent_core openssl>=3 libnghttp2 sqlite3 yaml-0.1 libpcre2-8 ldns libmnl zlib)

# Debian 12 has no llhttp library, only its sources.
if(EXISTS /usr/share/llhttp/llhttp.c)
    file(GLOB llhttp_sources /usr/share/llhttp/*.c)
    add_library(llhttp STATIC ${llhttp_sources})
    target_include_directories(llhttp SYSTEM PUBLIC /usr/share/include/llhttp)
    target_compile_options(llhttp PRIVATE -w)
endif()
