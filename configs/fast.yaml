# The best model on signal features alone. It needs no download.
features: {sets: [texture, pulse, tonality, singing], section_seconds: 30}
model: kernel
pair_threshold: 0
decision: expected-f
crf: {edge_penalty: 2, reveal: 0.25}
