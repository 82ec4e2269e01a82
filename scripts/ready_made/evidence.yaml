# What each label of the ready-made models rests on. A word is a data set's name, or `set.label`.
#
#   has, lacks  Words by which people said so. A song with both kinds is unknown.
#   rest        Other songs with one of these words lack the label.
#   unsure      Songs with one of these words are unknown.
#   teacher     Weights of musicnn's mean logits, the tracked tempo and the key finder's probability of a major key.
#               Their sum less `cut` is the log-odds of a model-made label, which a song gets where people's is unknown.
#   heard       MagnaTagATune's tags for the label. No weight is fitted to them.
#
# A `scale` is one question: `has` speaks for its first label and `lacks` for its last.
genre:
  count: [1, 2]
  labels:
    Blues:
      {has: [4q.blues, gtzan.blues], rest: [4q, gtzan, emotify.classical], teacher: {msd.blues: 1.3}, cut: -1.4}
    Country:
      {has: [4q.country, gtzan.country], rest: [4q, gtzan, emotify.classical], teacher: {msd.country: 1.3}, cut: -2.8}
    Electronica:
      has: [4q.electronic, emotify.electronic]
      lacks: [4q.pop/rock, 4q.new age]  # Beside these, 4q's Electronic is often extreme metal or ambient music.
      rest: [4q, emotify, gtzan]
      teacher: {msd.electronic: 0.6, msd.electronica: 0.3, mtt.electronic: 0.3, mtt.techno: 0.2, mtt.classical: -0.2}
      cut: -1.1
    Folk: {has: [4q.folk], rest: [4q, emotify.classical], teacher: {msd.folk: 1.3}, cut: -1.4}
    Funk: {teacher: {msd.funk: 1.6}, cut: -2.6, heard: [funk, funky]}
    HardRock:
      has: [gtzan.metal]
      rest: [4q, gtzan, emotify]
      unsure: [4q.pop/rock, gtzan.rock, emotify.rock]
      teacher: {msd.hard rock: 1.2, msd.metal: 0.4}
      cut: -3.0
    Jazz: {has: [4q.jazz, gtzan.jazz], rest: [4q, gtzan, emotify.classical], teacher: {msd.jazz: 1.3}, cut: -0.6}
    Pop:
      has: [emotify.pop, gtzan.pop]
      rest: [4q, emotify, gtzan]
      unsure: [4q.pop/rock, gtzan.disco]
      teacher: {msd.pop: 1.2, mtt.pop: 0.4}
      cut: -2.8
    Punk: {teacher: {msd.punk: 1.6}, cut: -1.0}
    Rap: {has: [4q.rap, gtzan.hiphop], rest: [4q, gtzan, emotify.classical], teacher: {msd.Hip-Hop: 1.3}, cut: -1.0}
    R&B: {has: [4q.r&b], rest: [4q, emotify.classical], teacher: {msd.soul: 0.8, msd.rnb: 0.5}, cut: -2.1}
    RockRoll:
      has: [emotify.rock, gtzan.rock]
      rest: [4q, emotify, gtzan]
      unsure: [4q.pop/rock, gtzan.metal]
      teacher: {msd.rock: 1.3, msd.classic rock: 0.3, mtt.rock: 0.2}
      cut: -2.6
    Ambient: {teacher: {msd.ambient: 0.8, mtt.ambient: 0.5, mtt.new age: 0.3}, cut: -1.8, heard: [ambient, new age]}
    Classical:
      has: [emotify.classical, gtzan.classical]
      rest: [emotify, gtzan]
      teacher: {mtt.classical: 1.3}
      cut: -1.0
    Latin: {has: [4q.latin], rest: [4q, gtzan, emotify]}
    Metal:
      has: [gtzan.metal]
      rest: [4q, gtzan, emotify]
      unsure: [4q.pop/rock, emotify.rock]
      teacher: {msd.metal: 1.2, msd.heavy metal: 0.4}
      cut: -2.2
    Reggae: {has: [4q.reggae, gtzan.reggae], rest: [4q, gtzan, emotify]}
  conflicts:
    Classical: [Blues, Country, Funk, HardRock, Punk, Rap, R&B, RockRoll, Metal, Reggae]
    Ambient: [Funk, HardRock, Punk]
instrument:
  count: [1, 4]
  labels:
    AcousticGuitar:
      teacher: {mtt.guitar: 0.6, msd.acoustic: 0.6, msd.folk: 0.4, mtt.piano: -0.2}
      cut: -2.4
      heard: [acoustic guitar, acoustic, classical guitar]
    AcousticPiano: {teacher: {mtt.piano: 1.4}, cut: -2.8, heard: [piano]}
    Drum: {teacher: {mtt.drums: 1.0, mtt.beat: 0.4, mtt.beats: 0.1}, cut: -4.6, heard: [drums, drum, beat, beats]}
    ElectricGuitar:
      teacher: {mtt.guitar: 0.5, mtt.rock: 0.6, msd.rock: 0.4, msd.guitar: 0.3}
      cut: -4.0
      heard: [electric guitar]
    String:
      teacher: {mtt.strings: 0.6, mtt.violin: 0.7, mtt.cello: 0.2}
      cut: -3.5
      heard: [strings, violin, violins, cello, orchestra]
    Synthesizer: {teacher: {mtt.synth: 1.0, msd.electronic: 0.6, mtt.classical: -0.2}, cut: -2.1, heard: [synth, synthesizer]}
texture:
  count: [1, 2]
  labels:
    Acoustic:
      teacher: {msd.acoustic: 0.3, msd.folk: 0.2, msd.jazz: 0.2, mtt.classical: 0.3, mtt.electronic: -0.4, mtt.rock: -0.2}
      cut: -1.5
      heard: [acoustic, acoustic guitar, classical, folk]
    Electric: {teacher: {mtt.rock: 0.8, msd.rock: 0.5}, cut: -3.4, heard: [electric guitar, rock]}
    Synthetic:
      teacher: {msd.electronic: 0.8, mtt.electronic: 0.5, mtt.synth: 0.2, mtt.classical: -0.2}
      cut: -2.1
      heard: [electronic, electro, electronica, synth, synthesizer, techno]
vocal:
  count: [1, 2]
  labels:
    Male:
      teacher: {mtt.male: 0.5, mtt.man: 0.4, mtt.male vocal: 0.4, mtt.female: -0.3, msd.female vocalists: -0.4, msd.instrumental: -0.3}
      cut: -1.3
      heard: [male, man, male vocal, male vocals, male voice, male singer, man singing]
    Female:
      teacher: {mtt.female: 0.5, mtt.woman: 0.4, msd.female vocalists: 0.8, mtt.male: -0.2}
      cut: -3.4
      heard: [female, woman, female vocal, female vocals, female voice, female singer, woman singing]
    "No":
      teacher: {mtt.vocal: -0.5, mtt.vocals: -0.4, mtt.singing: -0.4, mtt.no vocals: 0.4, msd.instrumental: 0.6}
      cut: 1.8
      heard: [no vocals, no vocal, no voice, instrumental]
  conflicts:
    "No": [Male, Female]
affective:
  scale: [Positive, Neutral, Negative]
  has: [4q.positive, emotify.joyful_activation, emotify.tenderness]
  lacks: [4q.negative, emotify.sadness, emotify.tension]
arousal:
  scale: [Strong, Middle, Weak]
  has: [4q.high, emotify.power, emotify.joyful_activation]
  lacks: [4q.low, emotify.calmness, emotify.tenderness, emotify.sadness]
rhythm:
  scale: [Strong, Middle, Weak]
  teacher: {mtt.beat: 0.5, mtt.drums: 0.5, mtt.dance: 0.3, msd.dance: 0.3}
  cut: -5.8
  heard: [beat, beats, dance, fast beat]
tempo:
  scale: [Fast, Moderato, Slow]
  has: [gtzan.fast]
  lacks: [gtzan.slow]
  teacher: {mtt.fast: 0.35, mtt.slow: -0.35, tracker.bpm: 0.04}
  cut: 4.35
tonality:
  scale: [Major, Mixed, Minor]
  has: [gtzan.major]
  lacks: [gtzan.minor]
  unsure: [gtzan.blues]  # Nearly all of it is called minor, whatever its third.
  teacher: {key.major: 4}
  cut: 2.0
