#include "platform/entropy.h"

#include <stdlib.h>

void
entropy_fill(void *buffer, size_t bytes)
{
	arc4random_buf(buffer, bytes);
}
