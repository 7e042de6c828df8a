#pragma once

// Training across processes and machines. Link keen::distributed; docs/distributed.md is its
// manual.

#include <keen/distributed/checkpoint.h>
#include <keen/distributed/data_parallel.h>
#include <keen/distributed/group.h>
#include <keen/keen.h>
