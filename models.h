#pragma once

// Pretrained models, their tokenizers and their download. This is the library keen::models, which
// keen.h leaves out so that Keen itself needs neither libcurl nor PCRE2.

#include <keen/models/config.h>
#include <keen/models/generate.h>
#include <keen/models/gpt2.h>
#include <keen/models/hub.h>
#include <keen/models/language_model.h>
#include <keen/models/llama.h>
#include <keen/models/pretrained.h>
#include <keen/models/resnet.h>
#include <keen/models/tokenizer.h>
