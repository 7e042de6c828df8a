#!/usr/bin/env bash
# usage: ports_test.sh FOLDER
# The GAN, the agent and the diffusion model, whose programs are in FOLDER, learn. Another CPU's
# rounding sends each down another path, so the bounds leave room for any seed.
# shellcheck source=tests/tools/expect.sh
source "$(dirname "$0")/expect.sh"

# Points spread evenly round the ring would cover every mode too, but only 38% would be at one.
output=$("$1/gan")
awk 'END { exit !(/^[0-9] of 8 modes are covered, and [0-9]+% / && $1 >= 7 && $8 + 0 >= 65) }' <<<"$output" ||
  failed "the generator did not find the modes: $output"

# Random pushes keep the pole up for about 22 steps, and an episode has at most 500.
output=$("$1/policy_gradient")
awk 'END { exit !(/^mean episode length: [0-9]+ at the start, [0-9]+ / && $4 < 50 && $8 > 300) }' <<<"$output" ||
  failed "the agent did not learn to balance: $output"

# A blank picture has 12 wrong pixels, and 64 draws from the data have about 52 different boxes.
output=$("$1/diffusion")
awk 'END { exit !(/^[0-9.]+ wrong pixels in a sample, and [0-9]+ / && $1 < 3 && $8 >= 25) }' <<<"$output" ||
  failed "the samples are not like the data: $output"
