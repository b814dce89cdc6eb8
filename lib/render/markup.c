#include "render/markup.h"

void markup_add_text(struct text *markup, const char *string)
{
	static const char *const entities[256] = {
		['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;", ['\''] = "&#39;",
	};
	while (*string) {
		const char *entity = entities[(unsigned char)*string];
		size_t length = printable_length(string);
		if (entity)
			text_add_string(markup, entity);
		else if (length)
			text_add(markup, string, length);
		else
			text_format(markup, "\\x%02x", (unsigned char)*string);
		string += length ? length : 1;
	}
}

void markup_add_element(struct text *markup, const char *tag, const char *string)
{
	text_format(markup, "<%s>", tag);
	markup_add_text(markup, string);
	text_format(markup, "</%s>", tag);
}
