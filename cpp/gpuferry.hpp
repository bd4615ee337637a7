// gpuferry for C++17: owners, typed views and exceptions over the C API.
// It only converts types, so gpuferry.h holds the contract of each call. Failures throw gpuferry::error.
// So does text that holds a NUL. Destructors never throw.
// Include this file only: how it is cut into parts may change.
#pragma once

#include "gpuferry/cluster.hpp"
#include "gpuferry/group.hpp"
#include "gpuferry/process.hpp"
#include "gpuferry/queue.hpp"
#include "gpuferry/space.hpp"
