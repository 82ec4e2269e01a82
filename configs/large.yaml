# `default` and the frozen encoder of Whisper small. It needs the `backbones` extra, and is made for a GPU.
features:
  sets: [texture, pulse, tonality, singing, musicnn]
  section_seconds: 30
  backbone: {name: openai/whisper-small, revision: 973afd24965f72e36ca33b3055d56a652f456b4d, layers: [4, 6, 8]}
model: kernel
pair_threshold: 0
decision: expected-f
crf: {edge_penalty: 2, reveal: 0.25}
