/* What Mesa's rocket driver links to in the rest of Mesa. The debug options are all off. */
#include <stdint.h>
#include <stdlib.h>

void *rzalloc_size(const void *parent, size_t size) { return calloc(1, size); }
void *reralloc_size(const void *parent, void *block, size_t size) { return realloc(block, size); }
void ralloc_free(void *block) { free(block); }

unsigned util_dynarray_is_data_stack_allocated;

const char *debug_get_option_cached(const char *name, const char *fallback) { return fallback; }
uint64_t debug_parse_flags_option(const char *name, const char *text, const void *flags,
                                  uint64_t fallback) { return fallback; }

void util_resource_copy_region(void) { abort(); }
void u_default_buffer_subdata(void) { abort(); }
void u_default_clear_buffer(void) { abort(); }
