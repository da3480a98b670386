cmake_minimum_required(VERSION 3.25)
project(coracle VERSION 0.1.0 LANGUAGES C)

option(SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/libraries.cmake)

# From the bottom up. A folder may include only itself and those before it.
set(LAYERS base doc object schema net patch store cel kinds auth admission crd apiserver client
    image runtime network scheduler controllers node why cluster cli)

list(TRANSFORM LAYERS REPLACE "(.+)" "src/\\1/*.c" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "src/cli/main.c$")

add_custom_command(OUTPUT schema_tables.c
    COMMAND ${PROJECT_SOURCE_DIR}/tools/schemagen/tables.py ${PROJECT_SOURCE_DIR}/src/schema/kubernetes.txt schema_tables.c
    DEPENDS tools/schemagen/tables.py src/schema/kubernetes.txt)

add_library(core STATIC ${sources} schema_tables.c)
target_include_directories(core PUBLIC src)
target_compile_definitions(core PUBLIC _GNU_SOURCE CORACLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(core PUBLIC PkgConfig::LIBRARIES llhttp wslay m)
add_custom_command(TARGET core PRE_LINK
    COMMAND ${PROJECT_SOURCE_DIR}/tools/check-layers ${LAYERS}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(coracle src/cli/main.c)
# The whole archive, so that two files cannot define one name unnoticed.
target_link_libraries(coracle PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,core>)
install(TARGETS coracle)

# Archives and registries are read by a program of their own; see src/helper/main.c.
pkg_check_modules(HELPER_LIBRARIES REQUIRED IMPORTED_TARGET libarchive libcurl>=7.85)
file(GLOB helper_sources CONFIGURE_DEPENDS src/helper/*.c)
add_executable(coracle-helper ${helper_sources})
target_link_libraries(coracle-helper PRIVATE core PkgConfig::HELPER_LIBRARIES)
add_dependencies(coracle coracle-helper)
install(TARGETS coracle-helper DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/coracle)
file(RELATIVE_PATH libexec ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/coracle)
set_source_files_properties(src/image/helper.c PROPERTIES COMPILE_DEFINITIONS CORACLE_LIBEXEC="${libexec}")

include(cmake/package.cmake)

enable_testing()
add_custom_target(unit-tests)
file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE core cmocka)
    add_dependencies(unit-tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT G_SLICE=always-malloc TIMEOUT 120)
endforeach()
