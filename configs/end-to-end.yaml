# Learnable mel filters and compression, musicnn, attention and the CRF, trained together from waveforms. For a GPU.
features: {sets: [waveform], section_seconds: 30}
model: end-to-end
pair_threshold: 0
decision: expected-f
crf: {reveal: 0.25}
