#ifndef TEST_SUPPORT_LAST_ERROR_H
#define TEST_SUPPORT_LAST_ERROR_H

#include <errno.h>

#include <weft.h>

#include "test/support/seeded.h"

#define assert_refused(call, code, words) \
	do { \
		assert_int_equal(call, code); \
		if (!strstr(weft_last_error(), words)) \
			fail_msg("\"%s\" does not say \"%s\"", weft_last_error(), words); \
	} while (0)

#endif
