// This is the former name of unwind_rule.h.
#include "unwind/unwind_rule.h"
