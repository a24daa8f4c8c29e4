#include "data/image/caption.h"

#include <string.h>

enum { GLYPH_WIDTH = 3, GLYPH_HEIGHT = 5, DOT = 2, ADVANCE = (GLYPH_WIDTH + 1) * DOT };

/* Each octal digit is a row of three dots, from the top. The last glyph stands for all others. */
static const char characters[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ -_./?";
static const uint16_t glyphs[sizeof characters - 1] = {
    075557, 026227, 071747, 071317, 055711, 074717, 074757, 071122, 075757, 075717, 025755,
    065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152, 055655, 044447,
    057755, 065555, 025552, 065644, 025573, 065655, 034216, 072222, 055557, 055552, 055775,
    055255, 055222, 071247, 000000, 000700, 000007, 000002, 011244, 061202};

static unsigned find_glyph(char character)
{
    const char *found = strchr(
        characters, character >= 'a' && character <= 'z' ? character - 'a' + 'A' : character);
    return glyphs[found ? (size_t)(found - characters) : sizeof characters - 2];
}

void caption_draw(struct image sheet, int64_t top, int64_t left, int64_t width, const char *text)
{
    for (const int64_t right = left + width; *text && left + ADVANCE - DOT <= right; text++) {
        if (((uint8_t)*text & 0xc0) == 0x80) /* the rest of a UTF-8 character */
            continue;
        const unsigned glyph = find_glyph(*text);
        for (int y = 0; y < GLYPH_HEIGHT * DOT; y++) {
            uint8_t *row = (uint8_t *)sheet.pixels + ((top + y) * sheet.shape.width + left) * 3;
            const unsigned dots = glyph >> GLYPH_WIDTH * (GLYPH_HEIGHT - 1 - y / DOT);
            for (int64_t x = 0; x < (int64_t)GLYPH_WIDTH * DOT; x++) {
                if (dots >> (GLYPH_WIDTH - 1 - x / DOT) & 1)
                    memset(row + x * 3, 0, 3);
            }
        }
        left += ADVANCE;
    }
}
