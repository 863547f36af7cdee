// Loops over GLib's arrays. The array may grow or move meanwhile, since each step looks anew.
#pragma once

#include <glib.h>

// The outer loop runs once. It is there because one `for` cannot declare two types.
#define FOR_EACH_INDEXED(type, item, array, value)                                       \
	for (guint item##_index = 0, item##_once = 1; item##_once; item##_once = 0)      \
		for (type item; item##_index < (array)->len && ((item) = (value), TRUE); \
		     item##_index++)

// `item` is each pointer of a GPtrArray in turn, and `type` is that of the pointers.
#define FOR_EACH(type, item, array) \
	FOR_EACH_INDEXED(type, item, array, (array)->pdata[item##_index])

// `item` points to each element of a GArray in turn, and `type` is that of the elements.
#define FOR_EACH_ELEMENT(type, item, array) \
	FOR_EACH_INDEXED(__typeof__(type) *, item, array, &g_array_index(array, type, item##_index))
