#include "render/page.h"

const struct format *format_named(const char *name)
{
	static const struct format *const formats[] = { &plain_format, &markdown_format };
	for (size_t i = 0; i < COUNT(formats); i++)
		if (same(formats[i]->name, name))
			return formats[i];
	return NULL;
}

void page_close(struct page *page)
{
	if (page->format->close)
		page->format->close(page);
	page->block = BLOCK_NONE;
}

bool page_enter(struct page *page, enum block block)
{
	if (block == page->block && block != BLOCK_NONE)
		return false;
	page_close(page);
	page->block = block;
	return true;
}
