#pragma once

#include "narrow_float.h"

using __nv_bfloat16 = emulator::NarrowFloat<7>;

inline float __bfloat162float(__nv_bfloat16 value) { return value.widened(); }
inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
inline __nv_bfloat16 __double2bfloat16(double value) { return value; }
