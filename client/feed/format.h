#pragma once

#include "client/feed/file/format.h"
