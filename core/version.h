#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): they are for #if.
/// The release that these headers belong to. docs/promises.md says what later ones keep.
#define KEEN_VERSION "0.1.0"
/// The same as one number that grows: 10,000 times the first part, 100 times the second, the third.
#define KEEN_VERSION_NUMBER 100
// NOLINTEND(modernize-macro-to-enum)
