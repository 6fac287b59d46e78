/* Text as pixels: 11 lines of 16 capitals. */
#ifndef WB_CANVAS_H
#define WB_CANVAS_H

#include <stddef.h>
#include <stdint.h>

#define WB_CANVAS_SIDE 200

/* A set bit is white, and a byte's highest bit is its leftmost pixel. */
typedef struct {
    uint8_t rows[WB_CANVAS_SIDE][WB_CANVAS_SIDE / 8];
} wb_canvas;

/* Clears the canvas and draws the text. Long lines wrap, and what does not fit is left out. */
void wb_draw_text(wb_canvas *canvas, const char *text, size_t size);

#endif
