/* Makes xtensa-config.h into the library that GCC and binutils load from XTENSA_GNU_CONFIG. */
#include "./xtensa-config.h"

#define XTENSA_CONFIG_DEFINITION
#include "xtensa-dynconfig.h"

int plugin_is_GPL_compatible; /* GCC requires this statement, which the MIT licence makes true. */

XTENSA_CONFIG_INSTANCE_LIST;

/* The same options again, as the macros that GCC predefines. */
#define TEXT(value) #value
#define EXPANDED(value) TEXT(value)
#undef XTENSA_CONFIG_ENTRY
#define XTENSA_CONFIG_ENTRY(option) "__" #option "=" EXPANDED(option)
const char *const xtensa_config_strings[] = {XTENSA_CONFIG_ENTRY_LIST, 0};
