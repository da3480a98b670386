add_compile_options(
    -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat-security
    # Callbacks ignore arguments, and table rows leave out what they do not need.
    -Wno-unused-parameter -Wno-missing-field-initializers
    # doc_build() gives a NULL %s a meaning.
    $<$<C_COMPILER_ID:GNU>:-Wno-format-overflow>
    -ffunction-sections -fdata-sections -fno-strict-aliasing
    -fPIE -fstack-protector-strong -fstack-clash-protection)
add_link_options(-pie LINKER:--gc-sections,--as-needed,-z,relro,-z,now,-z,noexecstack)

if(SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
else()
    add_compile_definitions($<$<NOT:$<CONFIG:Debug>>:_FORTIFY_SOURCE=2>)
endif()
