#ifndef WB_DISPLAY_H
#define WB_DISPLAY_H

#include <stddef.h>

/* Shows lines of text. It does nothing on a board without a display, and gives up on a faulty one. */
void wb_display_text(const char *text, size_t size);

#endif
