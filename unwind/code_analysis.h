// Derives recipes from machine code that has no call frame information, such as musl's.
#pragma once

#include "unwind/recipe.h"

// As module_recipe(). RECIPE_GUESS if the code does not tell.
struct recipe analyse_frame(struct module *module, uint64_t offset, bool exact);
