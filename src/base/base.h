/* What nearly every file needs: errors, scratch memory, strings, the clock and the log. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"
#include "base/scratch.h"
#include "base/str.h"
