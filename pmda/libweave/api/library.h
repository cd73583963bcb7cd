/* The public header, without the constructor that would make the library a user of itself. */
#pragma once

#define WEAVE_LIBRARY_
#include "pmda/libweave/weave.h"
