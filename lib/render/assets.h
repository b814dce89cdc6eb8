// The files in lib/render/assets, compiled in.
#pragma once

extern const char flame_css[], flame_js[], page_css[], page_js[], threads_js[];
