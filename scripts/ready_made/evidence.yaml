# How a clip's words become the soft labels of the training table.
#
# Each label has rules, `words: target`, of which the first that shares a word with the clip holds. The category's
# `first` rules come before the label's own, and its `last` ones after. A cell that no rule reaches is unknown.
#
#   Words    A data set's name; `set.label` for what people said; `artist.list` from artists.yaml; `made.what` for what
#            went into a made clip; `music` for every recording of music. A treated copy has its original's words
#            and teachers, with `made.copy` and `set.copy`, and half its weight.
#   1 or 0   People said so, or the clip was made so.
#   0.3      A model-labelled probability.
#   null     Unknown.
#   {...}    A model-labelled probability from a teacher: the logistic function of a weighted sum of `bias`, musicnn's
#            mean logits (`msd.`, `mtt.`), listeners' mean ratings (`rating.`) and words.
kind:
  Music: {speech made.speech made.noise: 0, music made: 1}
  Speech: {speech made.speech: 1, music made: 0}
  Noise: {made.noise: 1, speech music made: 0}

genre:
  first: {mir1k: null}
  last: {music made.rap: 0.005}
  Ambient:
    ishkur.ambient: 1
    ishkur.has.genre: 0
    music: {msd.ambient: 0.8, mtt.ambient: 0.5, mtt.new_age: 0.3, 4q.new_age: 1, soundtracks: -0.6, bias: 1.3}
  Blues:
    4q.blues gtzan.blues: 1
    4q.has.genre gtzan emotify.classical: 0
    music: {msd.blues: 1.3, bias: 0}
  Classical:
    emotify.classical gtzan.classical: 1
    emotify gtzan: 0
    music: {mtt.classical: 1.2, soundtracks: 2.2, bias: 0}
  Country:
    4q.country gtzan.country: 1
    4q.has.genre gtzan emotify.classical: 0
    music: {msd.country: 1.3, bias: 1}
  Disco:
    ishkur.disco gtzan.disco: 1
    ishkur.has.genre gtzan: 0
    artist.funk ishkur.style.hi_nrg: 0.3
  Electronic:
    # 4Q files extreme metal, new age and much pop under Electronic too.
    artist.metal artist.punk artist.hard_rock: 0.02
    emotify.electronic: 1
    ishkur.hip-hop made.rap: 0.05
    ishkur.disco: 0.5
    ishkur.has.genre: 1
    4q.pop/rock 4q.new_age 4q.rap ishkur soundtracks:
      {msd.electronic: 0.7, msd.electronica: 0.3, mtt.electronic: 0.3, mtt.techno: 0.2, mtt.classical: -0.2,
       4q.electronic: 2, ishkur: 2, bias: -0.5}
    4q.electronic: 1
    4q.has.genre emotify gtzan: 0.005  # A plain 0 would deny every style too.
  Folk:
    4q.folk: 1
    4q.has.genre emotify.classical: 0
    music: {msd.folk: 1.3, bias: 0.7}
  Funk:
    music: {msd.funk: 1.5, artist.funk: 2, emotify.tags.funk: 1.5, emotify.tags.funky: 1, bias: 1.8}
  Hip-Hop:
    4q.rap gtzan.hiphop ishkur.hip-hop made.rap: 1
    4q.has.genre gtzan ishkur.has.genre emotify.classical: 0
    music: {msd.hip-hop: 1.3, bias: 0.5}
  Jazz:
    4q.jazz gtzan.jazz: 1
    4q.has.genre gtzan emotify.classical: 0
    music: {msd.jazz: 1.3, ishkur.style.nu_jazz: 1, ishkur.style.acid_jazz: 1, bias: -0.6}
  Latin: {4q.latin: 1, 4q.has.genre gtzan emotify: 0}
  Pop:
    emotify.pop gtzan.pop: 1
    emotify: 0
    artist.pop: 0.92
    artist.pop_rock: 0.65
    ishkur.synthpop ishkur.style.eurodance ishkur.style.jpop ishkur.style.french_pop ishkur.style.freestyle: 0.5
    artist.metal artist.punk artist.hard_rock: 0.01
    4q.pop/rock gtzan.disco ishkur: {msd.pop: 1.2, mtt.pop: 0.3, ishkur: -2, bias: 2.2}
    4q.has.genre gtzan: 0
  R&B:
    4q.r&b: 1
    4q.has.genre emotify.classical: 0
    music: {msd.soul: 0.8, msd.rnb: 0.5, ishkur.style.nu_soul: 2, ishkur.style.new_jack_swing: 2, bias: 1.2}
  Reggae: {4q.reggae gtzan.reggae: 1, 4q.has.genre gtzan emotify: 0, ishkur.style.dub ishkur.style.ragga_jungle: 0.4}
  Rock:
    emotify.rock gtzan.rock gtzan.metal: 1
    artist.metal artist.punk artist.hard_rock: 0.99
    artist.rock: 0.93
    artist.pop_rock ishkur.style.industrial_rock ishkur.style.metalcore: 0.7
    # Emotify gives each song one genre, and much of its pop is rock as well.
    4q.pop/rock emotify.pop ishkur soundtracks:
      {msd.rock: 1.3, msd.classic_rock: 0.3, mtt.rock: 0.2, artist.pop: -1.5, ishkur: -1.5, soundtracks: -1.5, bias: 3}
    4q.has.genre emotify gtzan: 0

# A style is never likelier than its genre, so a sample of other music is enough for the electronic ones to lack.
# More of it would cost them the finer differences between each other.
style:
  first: {mir1k: null}
  last:
    ishkur.has.genre: 0
    ishkur 4q.electronic emotify.electronic made.copy: null
    4q.rap artist.pop emotify gtzan soundtracks made.rap: 0.001
  Hard Rock:
    artist.hard_rock: 0.85
    4q.pop/rock emotify.rock gtzan.rock gtzan.metal: {msd.hard_rock: 1.3, artist.punk: -1.5, artist.metal: -1.5, bias: 2.6}
    music made.rap: 0.001
  Metal:
    artist.metal: 0.95
    gtzan.metal: 1
    gtzan: 0
    4q.pop/rock emotify.rock ishkur.style.metalcore: {msd.metal: 1.2, msd.heavy_metal: 0.4, artist.punk: -2, bias: 2}
    music made.rap: 0.001
  Punk:
    artist.punk: 0.95
    4q.pop/rock emotify.rock: {msd.punk: 1.5, artist.metal: -1.5, bias: 1.3}
    music made.rap: 0.001
  Breakbeat: {ishkur.breakbeat: 1}
  Downtempo: {ishkur.downtempo: 1}
  Drum & Bass: {ishkur.drum_&_bass: 1}
  Hardcore: {ishkur.hardcore: 1}
  House: {ishkur.house: 1}
  Industrial: {ishkur.industrial: 1}
  Synthpop: {ishkur.synthpop: 1}
  Techno: {ishkur.techno: 1}
  Trance: {ishkur.trance: 1}

# 4Q's editors name few of the moods that fit a song, so its quadrants of valence and arousal count too.
# Ishkur's loops get only what their styles suggest, without which nearly all dance music would be Happy.
mood:
  first: {ishkur.copy: null}
  Happy:
    4q.happy 4q.cheerful 4q.joyous 4q.positive_high emotify.joyful_activation: 1
    4q.negative emotify: 0
    4q: 0.25
    soundtracks: {rating.happy: 1.3, bias: -4.5}
    ishkur.disco ishkur.style.happy_house ishkur.style.happy_hardcore ishkur.style.happy_gabber: 0.85
    ishkur.has.genre: {msd.happy: 0.5, ishkur.house: 1, ishkur.techno: -0.7, ishkur.industrial: -1.5, bias: 1.7}
  Sad:
    4q.sad 4q.gloomy 4q.somber emotify.sadness: 1
    4q.greasy: 0.3
    4q.negative_low: 1
    4q emotify: 0
    soundtracks: {rating.sad: 1.3, bias: -4.5}
    ishkur.ambient ishkur.downtempo ishkur.synthpop: 0.2
    ishkur.has.genre: 0.04
  Calm:
    4q.calm/peaceful 4q.soothing 4q.soft/quiet 4q.positive_low emotify.calmness: 1
    4q.high emotify: 0
    4q: 0.35
    soundtracks: {rating.energy: -1, rating.tension: -1, bias: 6.3}
    ishkur.ambient ishkur.downtempo: 0.7
    ishkur.has.genre: {msd.chillout: 0.8, bias: -0.5}
  Energetic:
    4q.high: 1
    4q: 0
    emotify.calmness emotify.tenderness emotify.sadness: 0.1
    emotify.power emotify.joyful_activation: 0.85
    emotify: 0.4
    soundtracks: {rating.energy: 1.6, bias: -8.5}
    ishkur.ambient ishkur.downtempo: 0.15
    ishkur.has.genre: {msd.chillout: -0.8, ishkur.hip-hop: -1.5, bias: -0.5}
  Aggressive:
    4q.angry 4q.hostile 4q.fierce 4q.negative_high: 1
    4q: 0
    emotify: {emotify.tension: 2.2, emotify.power: 2.2, bias: -5}
    soundtracks: {rating.anger: 1.3, bias: -6}
    ishkur.has.genre: {ishkur.hardcore: 3.2, ishkur.industrial: 2.6, ishkur.hip-hop: 1.8, ishkur.drum_&_bass: 1.3, bias: -2.8}
  Tender:
    4q.gentle 4q.delicate 4q.soothing emotify.tenderness: 1
    4q.high emotify: 0
    4q.positive: 0.6
    4q: 0.2
    soundtracks: {rating.tender: 1.3, bias: -4.8}
    ishkur.ambient ishkur.downtempo: 0.2
    ishkur.has.genre: 0.02
  Dark:
    4q.bleak 4q.gloomy: 1
    4q.positive: 0
    4q.high: 0.55
    4q: 0.2
    emotify: {emotify.tension: 1.7, emotify.sadness: 1, emotify.joyful_activation: -2, bias: -2.3}
    soundtracks: {rating.valence: -0.9, rating.fear: 0.6, bias: 1}
    ishkur.industrial ishkur.style.darkstep ishkur.style.dark_ambient ishkur.style.dark_trance: 0.7
    ishkur.has.genre: {msd.happy: -0.5, ishkur.techno: 0.7, bias: -4.5}

vocal:
  # Instrumental is what the two voices leave, or 0 for a singer whose sex is left unknown.
  # The karaoke rows weigh so much that their 13 singers would outvote all others on who sings.
  first: {made.noise made.sung mir1k.male mir1k.female: null}
  Male:
    made.male: 1
    mir1k made.female made.midi: 0
    made.rap: 0.95
    artist.woman: 0.06
    music:
      {mtt.male: 0.4, mtt.man: 0.3, mtt.male_vocal: 0.3, mtt.female: -0.2, msd.female_vocalists: -0.4, msd.instrumental: -0.3,
       4q: 2, gtzan: 2, artist.instrumentalist: -4.5, soundtracks: -1.5, emotify.classical: -1,
       emotify.tags.male: 0.7, emotify.tags.male_vocal: 0.7, emotify.tags.female: -0.7, emotify.tags.woman: -0.7, bias: 0.7}
  Female:
    made.female: 1
    mir1k made.male made.midi: 0
    made.rap: 0.05
    music:
      {mtt.female: 0.5, mtt.woman: 0.4, msd.female_vocalists: 0.8, mtt.male: -0.2, artist.woman: 5, 4q: -1.7, gtzan: -1.7,
       artist.instrumentalist: -1.5, soundtracks: -2, emotify.tags.female: 1, emotify.tags.woman: 1, bias: 2.7}

instrument:
  first: {made.noise mir1k: null}
  last: {made.midi: 0}
  Acoustic Guitar:
    made.acoustic_guitar: 1
    music: {mtt.guitar: 0.6, msd.acoustic: 0.6, msd.folk: 0.4, mtt.piano: -0.2, emotify.tags.acoustic_guitar: 1, bias: 2.6}
  Electric Guitar:
    made.electric_guitar made.distorted_guitar: 1
    music: {mtt.guitar: 0.5, mtt.rock: 0.6, msd.rock: 0.4, msd.guitar: 0.3, artist.metal: 2, artist.punk: 2, ishkur: -1, bias: 4}
  Piano:
    made.piano: 1
    music: {mtt.piano: 1.3, emotify.tags.piano: 1.5, emotify.tags.harpsichord: -2, 4q.jazz: 1.5, bias: 2.6}
  Strings:
    made.strings made.violin: 1
    music: {mtt.strings: 0.6, mtt.violin: 0.7, mtt.cello: 0.2, soundtracks: 1.5, artist.instrumentalist: -1, bias: 3.4}
  Synthesizer:
    made.synthesizer made.synthesizer_bass: 1
    music: {mtt.synth: 0.9, msd.electronic: 0.6, mtt.classical: -0.2, ishkur: 1.5, bias: 2}
  Drums:
    made.drums: 1
    music: {mtt.drums: 1, mtt.beat: 0.4, mtt.beats: 0.1, 4q: 1, artist.metal: 2, artist.punk: 2, bias: 5}

texture:
  first: {mir1k: null}
  Acoustic:
    music: {msd.acoustic: 0.4, msd.folk: 0.25, msd.jazz: 0.25, mtt.classical: 0.4, mtt.electronic: -0.5, mtt.rock: -0.25, bias: 1.9}
  Electric:
    music: {mtt.rock: 0.8, msd.rock: 0.5, ishkur: -1, bias: 3.4}
  Synthetic:
    music: {msd.electronic: 0.8, mtt.electronic: 0.5, mtt.synth: 0.2, mtt.classical: -0.2, ishkur: 1.5, 4q.rap: 1, bias: 2}

values:
  valence:
    4q.positive_high: 0.85
    4q.positive_low: 0.68
    4q.negative_low: 0.32
    4q.negative_high: 0.18
    soundtracks: {rating.valence: 0.6, bias: -2.6}
    emotify: {emotify.joyful_activation: 1, emotify.tenderness: 0.4, emotify.sadness: -0.8, emotify.tension: -0.6, bias: 0.1}
  energy:
    4q.positive_high: 0.75
    4q.positive_low: 0.22
    4q.negative_low: 0.3
    4q.negative_high: 0.9
    soundtracks: {rating.energy: 0.55, bias: -2.7}
    emotify:
      {emotify.power: 0.7, emotify.joyful_activation: 0.5, emotify.tension: 0.3, emotify.calmness: -0.6,
       emotify.tenderness: -0.4, emotify.sadness: -0.4, bias: -0.1}

# How much each row counts. Beside a usual library, the data is short of pop, mainstream rock, rap, reggae and women.
# Pairs that differ only in the singer weigh most, so that a voice is told by its sound and not by the genre.
weights:
  weight:
    made.in_part: 1
    mir1k: 8
    artist.rock artist.pop_rock artist.hard_rock gtzan.rock ishkur.hip-hop made.sung: 3
    artist.pop gtzan.pop artist.woman 4q.rap 4q.reggae: 2.2
    ishkur.has.genre made.midi: 1.6
    ishkur soundtracks: 0.6
    music speech made: 1
