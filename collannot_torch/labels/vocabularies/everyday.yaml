# The vocabulary of the ready-made models, spelt as players spell it.
kind:
  labels: [Music, Speech, Noise]
  count: 1
  prerequisite: Music
  synonyms: {Speech: [spoken, spoken word, talk, podcast, audiobook]}
genre:
  labels: [Ambient, Blues, Classical, Country, Disco, Electronic, Folk, Funk, Hip-Hop, Jazz, Latin, Pop, R&B, Reggae, Rock]
  count: [1, 2]
  excludes:
    Classical: [Blues, Country, Disco, Funk, Hip-Hop, R&B, Reggae, Rock]
    Ambient: [Disco, Funk]
  synonyms:
    Ambient: [new age]
    Classical: [orchestral]
    Electronic: [electronica, electro, edm, dance]
    Funk: [funky]
    Hip-Hop: [rap]
    Jazz: [jazzy]
    R&B: [soul, rhythm and blues]
    Rock: [rock and roll, RockRoll]
style:
  labels: [Hard Rock, Metal, Punk, Breakbeat, Downtempo, Drum & Bass, Hardcore, House, Industrial, Synthpop, Techno, Trance]
  count: [0, 2]
  implies:
    Hard Rock: Rock
    Metal: Rock
    Punk: Rock
    Breakbeat: Electronic
    Downtempo: Electronic
    Drum & Bass: Electronic
    Hardcore: Electronic
    House: Electronic
    Industrial: Electronic
    Synthpop: Electronic
    Techno: Electronic
    Trance: Electronic
  synonyms:
    Metal: [heavy metal]
    Punk: [punk rock]
    Breakbeat: [breaks, big beat]
    Downtempo: [trip hop, chillout]
    Drum & Bass: [dnb, jungle]
    Hardcore: [gabber]
    Industrial: [ebm]
    Synthpop: [electropop]
mood:
  labels: [Happy, Sad, Calm, Energetic, Aggressive, Tender, Dark]
  count: [1, 3]
  excludes:
    Happy: [Sad, Aggressive, Dark]
    Calm: [Energetic, Aggressive]
    Tender: [Aggressive]
  synonyms:
    Happy: [cheerful, joyful]
    Sad: [melancholy, melancholic]
    Calm: [chill, relaxed, relaxing, mellow, peaceful]
    Energetic: [upbeat, lively, workout]
    Aggressive: [angry, fierce]
    Tender: [gentle, soft]
    Dark: [gloomy, ominous]
vocal:
  labels: [Male, Female, Instrumental]
  count: [1, 2]
  excludes: {Instrumental: [Male, Female]}
  synonyms:
    Male: [man, male vocals]
    Female: [woman, female vocals]
    Instrumental: [no vocal, no vocals]
instrument:
  labels: [Acoustic Guitar, Electric Guitar, Piano, Strings, Synthesizer, Drums]
  count: [0, 4]
  synonyms:
    Piano: [acoustic piano]
    Strings: [string, violin]
    Synthesizer: [synth, synthesiser]
    Drums: [drum]
texture:
  labels: [Acoustic, Electric, Synthetic]
  count: [1, 2]
  synonyms: {Acoustic: [unplugged]}
tempo:
  labels: [Slow, Moderate, Fast]
  follows: bpm
  bounds: [90, 130]
  synonyms: {Moderate: [moderato, medium, midtempo]}
tonality:
  labels: [Major, Minor]
  follows: key
valence: {range: [0, 1]}
energy: {range: [0, 1]}
