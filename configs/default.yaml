# `fast` and the pretrained musicnn backbone.
features: {sets: [texture, pulse, tonality, singing, musicnn], section_seconds: 30}
model: kernel
pair_threshold: 0
decision: expected-f
crf: {edge_penalty: 2, reveal: 0.25}
